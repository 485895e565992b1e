"""What layers share: making classes that differ only in a function or a rank, and their text."""

from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..parameter import Parameter
from .module import Module

type Function = Callable[..., Any]

_PUBLIC_MODULE = __name__.removesuffix(".modules.utils")


def per_axis(value: Any, rank: int) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * rank


def _pair(value: Any) -> tuple[Any, ...]:
    return per_axis(value, 2)


def blank(shape: Any, device: Any, dtype: Any, wanted: bool = True) -> Any:
    """A parameter that is yet to be filled, or None."""
    return Parameter(torch.empty(shape, device=device, dtype=dtype)) if wanted else None


def unusual(module: Module, **usual: Any) -> str:
    """The settings that do not have their usual values, each after a comma."""
    given = {name: getattr(module, name) for name in usual}
    return "".join(f", {name}={value}" for name, value in given.items() if value != usual[name])


def _settings_of(function: Any, input_count: int) -> dict[str, Any]:
    names = function.__code__.co_varnames[input_count : function.__code__.co_argcount]
    defaults = (...,) * len(names) + (function.__defaults__ or ())
    return dict(zip(names, defaults[len(defaults) - len(names) :], strict=True))


class Stateless(Module):
    """Keeps its arguments as attributes, and passes them to one function."""

    _function: Any
    _settings: dict[str, Any]  # each one's default, or `...` if it has none
    _shown: str | None = None  # a format string; without one, every setting is shown
    _input_count = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        name, given = type(self).__name__, dict(zip(self._settings, args, strict=False))
        if len(args) > len(given):
            raise TypeError(f"{name}() takes {len(given)} arguments, but got {len(args)}")
        for key in kwargs:
            if key in given or key not in self._settings:
                raise TypeError(f"{name}() got an unexpected or repeated argument '{key}'")
        settings = self._settings | given | kwargs
        for key, value in settings.items():
            if value is ...:
                raise TypeError(f"{name}() is missing the argument '{key}'")
        self._keep(settings)

    def _keep(self, settings: dict[str, Any]) -> None:
        for key, value in settings.items():
            setattr(self, key, value)

    def forward(self, input: Any) -> Any:
        return self._function(input, **{key: getattr(self, key) for key in self._settings})

    def extra_repr(self) -> str:
        if self._shown is not None:
            return self._shown.format_map(vars(self))
        shown = [key for key in self._settings if key != "inplace" or self.inplace]
        return ", ".join(f"{key}={getattr(self, key)!r}" for key in shown)


def variant(name: str, base: type[Module], function: Function, **attributes: Any) -> Any:
    attributes.update(__module__=_PUBLIC_MODULE, _function=staticmethod(function))
    return type(name, (base,), attributes)


def stateless(
    name: str,
    function: Function,
    shown: str | None = None,
    base: type[Stateless] = Stateless,
    /,
    **settings: Any,
) -> Any:
    """With no `settings`, the layer takes those of the function, with their defaults."""
    if not settings and hasattr(function, "__code__"):
        settings = _settings_of(function, base._input_count)
    return variant(name, base, function, _settings=settings, _shown=shown)
