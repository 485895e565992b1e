"""The errors for what PyTorch has and the built-in torch lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

_ADVICE = "is not in vkcompile's built-in subset of PyTorch; install PyTorch to use it"


def missing(name: str) -> AttributeError:
    return AttributeError(f"{name} {_ADVICE}")


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} {_ADVICE}")


def module_getattr(module: str) -> Callable[[str], Any]:
    def __getattr__(name: str) -> NoReturn:
        raise missing(f"{module}.{name}")

    return __getattr__


def absent(name: str) -> Callable[..., NoReturn]:
    """For a function that the tracer looks up, so that the name has to exist."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(name)

    return refuse
