"""Stand-ins for the standard library."""

import _thread
import bisect
import collections.abc
import contextvars
import operator
import sys
import weakref
from types import MappingProxyType
from typing import Any

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    assemble,
    derives,
    exact_type,
    guarded,
    hand_off,
    proxied,
    untraced,
)
from vkcompile._standins.registry import PURE, Function, replaces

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


PURE += [bisect.bisect_left, bisect.bisect_right]


@replaces(contextvars.ContextVar.get)
def _get_variable(self: Any, /, *default: Any) -> Any:
    """Setting one is a break, so it has the value that it had when the segment began."""
    if len(default) != 1:
        return guarded(contextvars.ContextVar.get, self, *default)
    value = guarded(contextvars.ContextVar.get, self, ABSENT)
    return default[0] if value is ABSENT else value


def _register_lock_method(method: Function) -> None:
    """Other threads must see all that came before it, and nothing that comes after."""
    replaces(method)(lambda *args, **kwargs: hand_off(method, *args, **kwargs))


for _lock in (_thread.LockType, _thread.RLock):
    for _name in ("__enter__", "__exit__", "acquire", "release"):
        _register_lock_method(vars(_lock)[_name])


@replaces(MappingProxyType)
def _make_proxy(mapping: Any) -> Any:
    if derives(exact_type(mapping), dict):
        return assemble(MappingProxyType, MappingProxyType, (mapping,))
    return untraced(OPAQUE, MappingProxyType, mapping)


def _register_proxy_method(name: str, on_mapping: Function) -> None:
    replaces(vars(MappingProxyType)[name])(lambda self, *args: on_mapping(proxied(self), *args))


_PROXY_METHODS: dict[str, Function] = {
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
}
for _name, _on_mapping in _PROXY_METHODS.items():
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
