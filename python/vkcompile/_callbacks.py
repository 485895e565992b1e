"""Compiles the functions that PyTorch's autograd calls back, with the running call's options."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import _engine

type Function = Callable[..., Any]


def _companion() -> Any:
    """A compiled function like the running one. Nodes keep it, so it must not hold the model."""
    entry = _engine.running_entry()
    if entry._companion is None:
        entry._companion = type(entry)(_companion, *entry._settings)
    return entry._companion


def _compiled(function: Function) -> Function:
    @functools.wraps(function, updated=())  # PyTorch reads `forward`'s signature
    def call(*args: Any, **kwargs: Any) -> Any:
        return _companion()._call(function, *args, **kwargs)

    return call


class _Unannounced:
    """Comes first among a class's bases, so that the others' `__init_subclass__` does not run."""

    def __init_subclass__(cls) -> None:
        pass


class _CompiledNode(_Unannounced):
    _is_captured = True

    def __init__(self) -> None:
        self._companion = _companion()

    def _get_user_fn(self) -> Function:
        return functools.partial(self._companion._call, super()._get_user_fn())  # type: ignore[misc]


def _subclass(mixin: type, base: type, **attributes: Any) -> Any:
    attributes.update(__module__=base.__module__, __qualname__=base.__qualname__)
    return type.__new__(type(base), base.__name__, (mixin, base), attributes)


def apply_compiled(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`kind.apply`, through a subclass whose methods are compiled."""
    own = {
        name: getattr(kind, name)
        for name in ("forward", "setup_context")
        if getattr(kind, name) is not getattr(torch.autograd.Function, name)
    }
    # Kept on the class, it goes when that does.
    twin, made_from = vars(kind._backward_cls).get("_compiled_twin", (None, None))
    if made_from != own:
        methods = {name: staticmethod(_compiled(method)) for name, method in own.items()}
        node = _subclass(_CompiledNode, kind._backward_cls)
        twin = _subclass(_Unannounced, kind, **methods, _backward_cls=node)
        kind._backward_cls._compiled_twin = twin, own
    return vars(torch._C._FunctionBase)["apply"](twin, *args, **kwargs)


def checkpoint_compiled(checkpoint: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return checkpoint(functools.partial(_companion()._call, args[0]), *args[1:], **kwargs)
