"""Tables that tell the engine how to treat native callables and types."""

import builtins
import collections
import functools
import types
from collections.abc import Callable
from typing import Any

from vkcompile._engine import BREAK_KINDS

type Function = Callable[..., Any]

# Traced in place of the key.
STANDINS: dict[object, Function] = {}
# Traced in place of reading and of assigning a native attribute, by its descriptor.
GETTERS: dict[object, Function] = {}
SETTERS: dict[object, Function] = {}
# Called for real when all their arguments are plain data.
PURE: list[object] = []
# Always a break, of this kind.
REFUSALS: dict[object, int] = {}

EXCEPTIONS = [
    kind
    for kind in vars(builtins).values()
    if isinstance(kind, type) and issubclass(kind, BaseException)
]
# Exceptions that keep nothing but their arguments, or whose other state a stand-in sets.
SIMPLE_EXCEPTIONS = [
    kind
    for kind in EXCEPTIONS
    if not issubclass(kind, OSError | SyntaxError | MemoryError | BaseExceptionGroup)
    and not (issubclass(kind, UnicodeError) and kind is not UnicodeError)
]

_CONTAINERS = (list, dict, set, collections.OrderedDict, collections.defaultdict, collections.deque)
# Native types whose instances the tracer can create.
ALLOCATABLE = {object, types.SimpleNamespace, *_CONTAINERS, *SIMPLE_EXCEPTIONS}
# Types whose getters only read a member.
PASSIVE_TYPES = (
    type,
    types.FunctionType,
    types.CellType,
    types.MethodType,
    types.CodeType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    collections.deque,
)
# Types whose own `__getattribute__` or `__setattr__` a program may reach.
ATTRIBUTE_BASES = (
    *ALLOCATABLE,
    type,
    super,
    tuple,
    int,
    float,
    str,
    property,
    types.ModuleType,
    types.MethodType,
    types.MappingProxyType,
    functools.partial,
)

_NONE = type(None)
# What each writable native attribute accepts, where that is not anything.
ASSIGNABLE: dict[object, tuple[type, ...]] = {
    vars(owner)[name]: accepted
    for owner, name, accepted in [
        (BaseException, "args", (tuple,)),
        (BaseException, "__cause__", (BaseException, _NONE)),
        (BaseException, "__context__", (BaseException, _NONE)),
        (BaseException, "__suppress_context__", (bool,)),
        (BaseException, "__traceback__", (types.TracebackType, _NONE)),
        (types.CellType, "cell_contents", (object,)),
        (types.FunctionType, "__name__", (str,)),
        (types.FunctionType, "__qualname__", (str,)),
        (types.FunctionType, "__defaults__", (tuple, _NONE)),
        (types.FunctionType, "__kwdefaults__", (dict, _NONE)),
        (types.FunctionType, "__annotations__", (dict,)),
        (types.FunctionType, "__annotate__", (types.FunctionType, _NONE)),
        (types.FunctionType, "__type_params__", (tuple,)),
    ]
    if name in vars(owner)
}


def replaces[F: Function](*natives: object) -> Callable[[F], F]:
    def register(standin: F) -> F:
        STANDINS.update(dict.fromkeys(natives, standin))
        return standin

    return register


def pure[F: Function](function: F) -> F:
    """Marks a helper that runs whole on plain data, and is otherwise a break."""
    PURE.append(function)
    return function


def refuse(kind: str, *natives: object) -> None:
    REFUSALS.update(dict.fromkeys(natives, BREAK_KINDS[kind]))
