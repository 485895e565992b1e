"""Markers that steer the tracer. Outside compiled code they do nothing.

This file is traced with no guards on its globals, so it must not read any that can change.
"""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from vkcompile._engine import error_on_break, set_error_on_break

type Function = Callable[..., Any]

# The engine's `Strictness`.
_ALLOW, _ERROR, FULLGRAPH = 1, 2, 3


def graph_break(msg: str = "") -> None:
    """Ends the current graph."""


def step_unsupported() -> None:
    """Runs the rest of the calling function with no capture."""


def skip_frame(msg: str = "") -> None:
    """Runs the calling function with no capture, from here on. What it calls is still compiled."""


def simulate_engine_bug() -> None:
    """Takes the exit that a failure of the tracer takes."""


def is_compiling() -> bool:
    """Whether the caller is being traced."""
    return False


def assume_constant_result[F: Function](fn: F) -> F:
    """Promises that a function's result never changes, so that it runs only while tracing."""
    fn._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return fn


def allow_in_graph[T](fn: T) -> T:
    """Returns its argument: every function's tensor work is allowed in a graph."""
    return fn


class error_on_graph_break:
    """Makes breaks raise `Unsupported`, or allows them, in a `with` block or decorated function."""

    def __init__(self, error_on_graph_break: bool = True) -> None:
        if callable(error_on_graph_break):
            raise TypeError("error_on_graph_break needs a flag: @error_on_graph_break(True)")
        self._setting = _ERROR if error_on_graph_break else _ALLOW
        self._outer: list[int] = []

    def _begin(self) -> int:
        outer = error_on_break()
        if outer != FULLGRAPH:
            set_error_on_break(self._setting)
        return outer

    def __enter__(self) -> None:
        self._outer.append(self._begin())

    def __exit__(self, *exception: object) -> None:
        set_error_on_break(self._outer.pop())

    def __call__[**P, T](self, fn: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(fn, updated=_attributes_to_copy(fn))
        def with_setting(*args: P.args, **kwargs: P.kwargs) -> T:
            outer = self._begin()
            try:
                return fn(*args, **kwargs)
            finally:
                set_error_on_break(outer)

        return with_setting


def _attributes_to_copy(fn: Function) -> tuple[str, ...]:
    return ("__dict__",) if type(fn) is types.FunctionType else ()


def _wrap(fn: Function, recursive: bool, reason: str | None) -> Function:
    # The tracer knows these two by name.
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    def skipped(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    wrapper: Any = disabled if recursive else skipped
    wrapper.__qualname__ = type(fn).__qualname__
    wrapper = functools.update_wrapper(wrapper, fn, updated=_attributes_to_copy(fn))
    wrapper._torchdynamo_disable_msg = reason
    return wrapper  # type: ignore[no-any-return]


class _ModuleCall:
    """A disabled module's call, in a form that is copied and pickled along with the module."""

    def __init__(self, target: Function, recursive: bool, reason: str | None) -> None:
        self._target, self._options = target, (recursive, reason)
        self._wrapper = _wrap(target, recursive, reason)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __reduce__(self) -> Any:
        return _ModuleCall, (self._target, *self._options)


def disable(
    fn: Function | None = None,
    recursive: bool = True,
    *,
    reason: str | None = None,
    wrapping: bool = True,
) -> Any:
    """Makes a function or module, or the instances of a class, run with no capture.

    With `recursive=False`, your functions and modules that it calls are still compiled.
    """
    if fn is None:
        return functools.partial(disable, recursive=recursive, reason=reason)
    if not callable(fn):
        raise TypeError(f"disable() needs a function, class or module, not {type(fn).__name__}")
    if isinstance(fn, type):
        for name in ("__init__", "__call__"):
            method = getattr(fn, name)
            if type(method) is types.FunctionType:
                setattr(fn, name, _wrap(method, recursive, reason))
        return fn
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(fn, torch.nn.Module):
        from vkcompile._compiled import CompiledModule

        return CompiledModule(_ModuleCall(fn, recursive, reason))  # type: ignore[arg-type]
    return _wrap(fn, recursive, reason)
