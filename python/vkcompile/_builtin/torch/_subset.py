"""The errors for what PyTorch has and the built-in torch lacks."""

from collections.abc import Callable
from typing import Any, NoReturn

from vkcompile._builtin import ABSENCE


def missing(name: str) -> AttributeError:
    return AttributeError(f"{name} {ABSENCE}")


def unsupported(what: str) -> NotImplementedError:
    return NotImplementedError(f"{what} {ABSENCE}")


def module_getattr(module: str) -> Callable[[str], Any]:
    def __getattr__(name: str) -> NoReturn:
        raise missing(f"{module}.{name}")

    return __getattr__


def absent(name: str) -> Callable[..., NoReturn]:
    """For a function that the tracer looks up, so that the name has to exist."""

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise unsupported(name)

    return refuse
