"""Stand-ins for the standard library."""

import _thread
import collections.abc
import copyreg
import functools
import gc
import logging
import operator
import sys
import weakref
from types import FunctionType, MappingProxyType
from typing import Any

import torch

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    assemble,
    derives,
    exact_type,
    guarded,
    hand_off,
    identity_in,
    later,
    proxied,
    special,
    untraced,
)
from vkcompile._standins.registry import Function, replaces

LOG_CALLS = ("debug", "info", "warning", "warn", "error", "exception", "critical", "fatal", "log")
# Its one handler is for IndexError, so closing it runs nothing.
SEQUENCE_ITERATION = collections.abc.Sequence.__iter__.__code__
follow = vars(weakref.ref)["__call__"]


@replaces(weakref.ref)
def _refer_weakly(*args: Any) -> Any:
    # With no callback, all weak references to an object are one.
    return guarded(weakref.ref, *args) if len(args) == 1 else untraced(OPAQUE, weakref.ref, *args)


@replaces(sys.getrecursionlimit)
def _recursion_limit() -> Any:
    return guarded(sys.getrecursionlimit)


def _register_lock_method(method: Function) -> None:
    """Other threads must see all that came before it, and nothing that comes after."""
    replaces(method)(lambda *args, **kwargs: hand_off(method, *args, **kwargs))


for _lock in (_thread.LockType, _thread.RLock):
    for _name in ("__enter__", "__exit__", "acquire", "release"):
        _register_lock_method(vars(_lock)[_name])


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
        exact_type(value) in _ATOMS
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


@replaces(MappingProxyType)
def _make_proxy(mapping: Any) -> Any:
    if derives(exact_type(mapping), dict):
        return assemble(MappingProxyType, MappingProxyType, (mapping,))
    return untraced(OPAQUE, MappingProxyType, mapping)


def _register_proxy_method(name: str, on_mapping: Function) -> None:
    replaces(vars(MappingProxyType)[name])(lambda self, *args: on_mapping(proxied(self), *args))


for _name, _on_mapping in {
    "__contains__": operator.contains,
    "__eq__": operator.eq,
    "__getitem__": operator.getitem,
    "__iter__": iter,
    "__len__": len,
    "__ne__": operator.ne,
    "copy": lambda mapping: mapping.copy(),
    "get": lambda mapping, key, default=None: mapping.get(key, default),
    "items": lambda mapping: mapping.items(),
    "keys": lambda mapping: mapping.keys(),
    "values": lambda mapping: mapping.values(),
}.items():
    _register_proxy_method(_name, _on_mapping)


def _is_type_form(value: object) -> bool:
    """Whether `typing` runs none of the program's code on it."""
    return value is None or exact_type(value).__module__ in ("abc", "builtins", "types", "typing")


def inspect_type(original: Function, tp: object) -> Any:
    return guarded(original, tp) if _is_type_form(tp) else untraced(OPAQUE, original, tp)


def subscript_type(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For `Optional[int]` and the like, which `typing` itself caches."""
    if len(args) == 2 and not kwargs and not derives(exact_type(args[0]), type):
        several = exact_type(args[1]) is tuple
        parameters = args[1] if several else args[1:]
        if all([_is_type_form(each) and exact_type(each) is not list for each in parameters]):
            return guarded(_subscript, original, args[0], several, *parameters)
    return untraced(OPAQUE, original, *args, **kwargs)


def _subscript(original: Function, form: object, several: bool, *parameters: Any) -> Any:
    return original(form, parameters if several else parameters[0])


_PICKLING_HOOKS = ("__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def _is_only_a_dict(kind: type) -> bool:
    """Whether pickling takes an instance to be its `__dict__` and nothing else."""
    own = kind.__mro__[:-1]
    return (
        all(base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE for base in own)
        and not any(name in vars(base) for base in own for name in _PICKLING_HOOKS)
        and kind.__dictoffset__ != 0
        and not copyreg._slotnames(kind)  # type: ignore[attr-defined]
    )


def _instance_state(instance: object) -> Any:
    """The `__dict__`, where `object.__reduce_ex__` would give just that."""
    if not guarded(_is_only_a_dict, exact_type(instance)):
        return ABSENT
    attributes = object.__getattribute__(instance, "__dict__")
    return ABSENT if any([name in attributes for name in _PICKLING_HOOKS]) else attributes


@replaces(object.__reduce_ex__)
def _reduce(self: Any, protocol: int, /) -> Any:
    state = _instance_state(self) if type(protocol) is int and protocol >= 2 else ABSENT
    if state is ABSENT:
        return untraced(OPAQUE, object.__reduce_ex__, self, protocol)
    # Both are the defaults, but a `__getattribute__` sees them looked up.
    _ = self.__reduce__, self.__getstate__
    return copyreg.__newobj__, (exact_type(self),), state or None, None, None  # type: ignore[attr-defined]


def deepcopy(original: Any, x: Any, memo: Any = None) -> Any:
    """`copy.deepcopy` keeps its memo by address, which new objects do not have while tracing."""
    return _copy(original, x, {}) if memo is None else untraced(OPAQUE, original, x, memo)


def _copy(original: Any, x: Any, memo: dict[int, Any]) -> Any:
    kind, module = exact_type(x), original.__globals__
    if kind in _ATOMS or derives(kind, type):
        return x
    result = memo.get(identity_in(memo, x), ABSENT)
    if result is not ABSENT:
        return result
    if kind is list:
        result = memo[identity_in(memo, x)] = []
        for item in x:
            result.append(_copy(original, item, memo))
    elif kind is dict:
        result = memo[identity_in(memo, x)] = {}
        for key, value in x.items():
            result[_copy(original, key, memo)] = _copy(original, value, memo)
    elif kind is tuple:
        items = [_copy(original, item, memo) for item in x]
        if all([new is old for new, old in zip(items, x, strict=True)]):
            return x
        result = memo.setdefault(identity_in(memo, x), tuple(items))  # a cycle may have got there
    elif kind is set:
        result = memo[identity_in(memo, x)] = set([_copy(original, item, memo) for item in x])
    elif kind not in module["dispatch_table"] and _copies_as_usual(x):
        _ = getattr(x, "__deepcopy__", None)  # a `__getattribute__` sees this too
        _, _, state, _, _ = x.__reduce_ex__(4)
        result = memo[identity_in(memo, x)] = kind.__new__(kind)
        if state is not None:
            state = _copy(original, state, memo)
            _ = hasattr(result, "__setstate__")
            result.__dict__.update(state)
    else:
        return untraced(OPAQUE, original, x, memo)
    memo.setdefault(identity_in(memo, memo), []).append(x)  # so that its address is not reused
    return result


def _copies_as_usual(x: object) -> bool:
    state = _instance_state(x)
    if state is ABSENT or special(x, "__reduce_ex__") is not object.__reduce_ex__:
        return False
    hooks = ("__deepcopy__", "__setstate__", "__getattr__")
    return "__reduce_ex__" not in state and all(
        [special(x, name) is ABSENT and name not in state for name in hooks]
    )


# Each is its own copy.
_ATOMS = frozenset(
    type(example)
    for example in (None, ..., NotImplemented, 0, 0.0, 0j, True, "", b"", range(0), len, _copy)
) | {torch.dtype}
