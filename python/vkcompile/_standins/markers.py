"""Replacements for Python functions that mean something to a tracer. Each is given the original."""

from typing import Any

from vkcompile._controls import error_on_graph_break
from vkcompile._standins.intrinsics import called_by_user
from vkcompile._standins.registry import Function


def is_compiling(original: Function) -> bool:
    # PyTorch's own code takes short cuts for its compiler that change what it does.
    return called_by_user()


def call_wrapped(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original.__wrapped__(*args, **kwargs)


def ignore_hint(original: Function, /, *args: Any, **kwargs: Any) -> None:
    """A mark on a tensor comes too late once that is in a graph."""


def call_skipped(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The engine runs the user's function that this enters with no capture."""
    return original.__wrapped__(*args, **kwargs)


def make_error_on_graph_break(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return error_on_graph_break(*args, **kwargs)


def call_in_context(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For a function that one of TorchDynamo's context managers has decorated."""
    function, manager = (cell.cell_contents for cell in original.__closure__)
    flag = getattr(manager, "error_on_graph_break", None)
    with manager if flag is None else error_on_graph_break(flag):
        return function(*args, **kwargs)


def no_compiled_call(original: Function, hook: object, module: object, kind: type) -> None:
    """A module inside compiled code is a part of its graphs already."""
