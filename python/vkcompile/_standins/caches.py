"""`functools.lru_cache`. A hit is a guard and an effect. A miss runs the function in CPython."""

import functools
import gc
import logging
from types import FunctionType
from typing import Any

import torch

from vkcompile._standins.copying import ATOMS
from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    exact_type,
    guarded,
    hand_off,
    later,
    special,
    untraced,
)
from vkcompile._standins.registry import replaces

LOG_CALLS = ("debug", "info", "warning", "warn", "error", "exception", "critical", "fatal", "log")
_call_through_cache = vars(type(functools.cache(len)))["__call__"]
# A cache with a limit can only be searched from end to end.
_MAX_SEARCHED = 128


def _parted(names: str, values: tuple[Any, ...]) -> tuple[Any, dict[str, Any]]:
    """Positional and keyword arguments. Guards and effects can be given no new container."""
    count = len(values) - len(names.split())
    return values[:count], dict(zip(names.split(), values[count:], strict=True))


def _cached_result(cached: Any, names: str, *values: Any) -> Any:
    """What an `lru_cache` holds for a call, or ABSENT. Unlike a call, it leaves no trace."""
    info = cached.cache_info()
    if info.maxsize is not None and info.currsize > _MAX_SEARCHED:
        return ABSENT
    _, *links, entries, _, separator, _, _, _ = gc.get_referents(cached)
    key, kwargs = _parted(names, values)
    if kwargs:
        key += (separator, *[part for pair in kwargs.items() for part in pair])
    if cached.cache_parameters()["typed"]:
        key += tuple(map(type, values))
    elif len(key) == 1 and type(key[0]) in (int, str):
        key = key[0]
    if info.maxsize is None:
        return entries.get(key, ABSENT)
    return dict(zip(links[::3], links[1::3], strict=True)).get(key, ABSENT)


def _is_inert_key(value: object) -> bool:
    return (
        exact_type(value) in ATOMS
        or exact_type(value) is torch.device
        or (
            special(value, "__hash__") is object.__hash__
            and special(value, "__eq__") is object.__eq__
        )
    )


def _only_logs(function: Any, first: object) -> bool:
    is_simple = type(function) is FunctionType and isinstance(first, logging.Logger)
    return is_simple and all(name in LOG_CALLS for name in function.__code__.co_names)


def _count_hit(cached: Any, names: str, *values: Any) -> None:
    args, kwargs = _parted(names, values)
    cached(*args, **kwargs)


@replaces(_call_through_cache)
def _call_cached(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    values = (*args, *kwargs.values())
    if all([_is_inert_key(value) for value in values]) and all(
        [name.isidentifier() for name in kwargs]
    ):
        result = guarded(_cached_result, self, " ".join(kwargs), *values)
        if result is not ABSENT:
            later(_count_hit, self, " ".join(kwargs), *values)
            return result
        if args and guarded(_only_logs, self.__wrapped__, args[0]):  # as `warning_once` does
            return hand_off(self, *args, **kwargs)
    return untraced(OPAQUE, self, *args, **kwargs)
