"""Markers that steer the tracer. Outside compiled code they do nothing."""

import functools
from collections.abc import Callable
from typing import Any

type Function = Callable[..., Any]


def graph_break(msg: str = "") -> None:
    """Ends the current graph."""


def step_unsupported() -> None:
    """Runs the rest of the calling function with no capture."""


def skip_frame(msg: str = "") -> None:
    """Runs the calling function with no capture, from here on."""


def is_compiling() -> bool:
    """Whether the caller is being traced."""
    return False


def disable(
    fn: Function | None = None,
    recursive: bool = True,
    *,
    reason: str | None = None,
    wrapping: bool = True,
) -> Any:
    """Makes a function run with no capture, and what it calls too."""
    if fn is None:
        return disable

    @functools.wraps(fn)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    return disabled


def assume_constant_result[F: Function](fn: F) -> F:
    """Promises that a function's result never changes, so that it runs only while tracing."""
    fn._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return fn


def allow_in_graph[T](fn: T) -> T:
    """Returns its argument: every function's tensor work is allowed in a graph."""
    return fn
