"""Context managers, and decorators, that switch gradients on and off."""

import functools
import types
from collections.abc import Callable
from typing import Any

from torch._C import _set_grad_enabled, is_grad_enabled

from vkcompile._engine import builtin as core

_IS_GENERATOR = 0x20


class Decorating:
    """As a decorator, it enters a copy of itself for each call, or each step of a generator."""

    def clone(self) -> Any:
        return type(self)()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self.clone():
                return function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            inner = function(*args, **kwargs)
            resume, message = inner.send, None
            while True:
                try:
                    with self.clone():
                        item = resume(message)
                except StopIteration as end:
                    return end.value
                try:
                    resume, message = inner.send, (yield item)
                except BaseException as error:
                    resume, message = inner.throw, error

        is_plain = isinstance(function, types.FunctionType)
        yields = is_plain and function.__code__.co_flags & _IS_GENERATOR
        return functools.wraps(function)(generate if yields else call)


class _Switch(Decorating):
    mode: bool

    def __new__(cls, function: Any = None) -> Any:
        return object.__new__(cls) if function is None else cls()(function)

    def __enter__(self) -> None:
        self.prev = is_grad_enabled()
        _set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _set_grad_enabled(self.prev)


class no_grad(_Switch):
    mode = False


class enable_grad(_Switch):
    mode = True


class set_grad_enabled(Decorating):
    """Acts at once, so that it also works as a plain call."""

    def __init__(self, mode: bool) -> None:
        self.prev, self.mode = is_grad_enabled(), mode
        _set_grad_enabled(mode)

    def clone(self) -> "set_grad_enabled":
        return set_grad_enabled(self.mode)

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        _set_grad_enabled(self.prev)
        return super().__call__(function)

    def __enter__(self) -> None:
        _set_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _set_grad_enabled(self.prev)


class inference_mode(Decorating):
    """Tensors that are made under it are ordinary ones."""

    def __new__(cls, mode: Any = True) -> Any:
        return object.__new__(cls) if isinstance(mode, bool) else cls()(mode)

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def clone(self) -> "inference_mode":
        return inference_mode(self.mode)

    def __enter__(self) -> None:
        self._before = core.inference_mode(), is_grad_enabled()
        core.set_inference_mode(self.mode)
        _set_grad_enabled(not self.mode)

    def __exit__(self, *exception: object) -> None:
        core.set_inference_mode(self._before[0])
        _set_grad_enabled(self._before[1])
