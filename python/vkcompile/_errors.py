"""The exceptions that vkcompile raises."""

import functools
import sys


class Unsupported(RuntimeError):
    """A graph break where `fullgraph` or `error_on_graph_break` forbids one."""

    __module__ = "vkcompile"


@functools.cache
def _also(ours: type[Exception], theirs: type[Exception]) -> type[Exception]:
    methods = {name: getattr(RuntimeError, name) for name in ("__init__", "__str__", "__repr__")}
    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, **methods})


def unsupported(message: str) -> Exception:
    """An `Unsupported` that a handler for TorchDynamo's own also catches."""
    theirs = getattr(sys.modules.get("torch._dynamo.exc"), "Unsupported", Unsupported)
    return Unsupported(message) if theirs is Unsupported else _also(Unsupported, theirs)(message)
