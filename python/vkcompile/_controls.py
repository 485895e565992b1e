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
    fn: Function | None = None, recursive: bool = True, *, reason: str | None = None
) -> Any:
    """Makes a function run with no capture, and what it calls too."""
    if fn is None:
        return disable

    @functools.wraps(fn)
    def disabled(*args: Any, **kwargs: Any) -> Any:
        return fn(*args, **kwargs)

    return disabled
