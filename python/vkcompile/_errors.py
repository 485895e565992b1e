"""The exceptions that vkcompile raises."""

import functools
import importlib
import importlib.util
from typing import Any


class Unsupported(RuntimeError):
    """A graph break where `fullgraph` or `error_on_graph_break` forbids one."""

    __module__ = "vkcompile"

    def __reduce__(self) -> Any:
        return unsupported, self.args


@functools.cache
def _also(theirs: type[Exception]) -> type[Exception]:
    methods = {name: getattr(RuntimeError, name) for name in ("__init__", "__str__", "__repr__")}
    return type("Unsupported", (Unsupported, theirs), {"__module__": "vkcompile", **methods})


def unsupported(message: str) -> Exception:
    """An `Unsupported` that a handler for TorchDynamo's own also catches."""
    # The handler may be what first imports TorchDynamo, when it is too late to choose a base class.
    theirs = importlib.import_module("torch._dynamo.exc").Unsupported
    return Unsupported(message) if theirs is Unsupported else _also(theirs)(message)


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise ModuleNotFoundError(
            "PyTorch is not installed, and vkcompile needs it: pip install torch", name="torch"
        )
