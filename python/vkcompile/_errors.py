"""The exceptions that vkcompile raises."""

import functools
import importlib
from typing import Any


class Unsupported(RuntimeError):
    """A graph break where `fullgraph` or `error_on_graph_break` forbids one."""

    __module__ = "vkcompile"

    def __reduce__(self) -> Any:
        return _make, (Unsupported, *self.args)


class UncapturedHigherOrderOpError(RuntimeError):
    """A function given to `cond` or `while_loop` cannot be captured whole."""

    __module__ = "vkcompile"

    def __reduce__(self) -> Any:
        return _make, (UncapturedHigherOrderOpError, *self.args)


@functools.cache
def _both(ours: type[Exception], theirs: type[Exception]) -> type[Exception]:
    methods = {name: getattr(RuntimeError, name) for name in ("__init__", "__str__", "__repr__")}
    return type(ours.__name__, (ours, theirs), {"__module__": "vkcompile", **methods})


def _make(ours: Any, message: str) -> Exception:
    """An exception that a handler for TorchDynamo's class of the same name also catches."""
    # The handler may be what first imports TorchDynamo, when it is too late to choose a base class.
    theirs = getattr(importlib.import_module("torch._dynamo.exc"), ours.__name__)
    kind: type[Exception] = ours if theirs is ours else _both(ours, theirs)
    return kind(message)


def unsupported(message: str) -> Exception:
    return _make(Unsupported, message)


def uncaptured(message: str, cause: str) -> Exception:
    error = _make(UncapturedHigherOrderOpError, message)
    error.__cause__ = unsupported(cause)
    return error
