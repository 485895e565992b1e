"""The operations that stand-ins are built from. Each has a model in the engine."""

import gc
import operator
from collections.abc import Iterator
from typing import Any

from vkcompile._engine import (
    ABSENT,
    BREAK_KINDS,
    bind_native,
    call_spread,
    error_on_break,
    find_after,
    in_try,
    instance_dict,
    is_empty,
    is_flat,
    listing,
    make_traceback,
    resume,
    set_error_on_break,
    special,
    type_name,
    unbind,
    write_field,
)
from vkcompile._standins.registry import Function

__all__ = [
    "ABSENT",
    "bind_native",
    "call_spread",
    "error_on_break",
    "find_after",
    "in_try",
    "instance_dict",
    "is_empty",
    "is_flat",
    "listing",
    "make_traceback",
    "resume",
    "set_error_on_break",
    "special",
    "type_name",
    "unbind",
    "write_field",
]

RAISES = BREAK_KINDS["OperationRaises"]
OPAQUE = BREAK_KINDS["OpaqueCall"]


class Imitation:
    """Base of the classes whose instances pass for those of a native type."""

    __slots__ = ()
    _is_standin = True
    _imitates: type

    def __init_subclass__(cls, of: type) -> None:
        cls._imitates = of
        cls.__name__, cls.__qualname__, cls.__module__ = of.__name__, of.__qualname__, of.__module__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._imitates


def untraced(kind: int, function: Function, *args: Any, **kwargs: Any) -> Any:
    """A graph break of the given kind, at which CPython makes the call."""
    return function(*args, **kwargs)


def hand_off(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Ends the segment with no break, for a call that hides no tensor work from the report."""
    return function(*args, **kwargs)


def later(function: Function, first: Any, /, *args: Any) -> None:
    """Makes a call among the segment's effects. Nothing traced may depend on what it does."""
    function(first, *args)


def guarded(function: Function, *args: Any) -> Any:
    """Calls a function that only reads, among the guards of every run."""
    return function(*args)


def settle(container: object) -> None:
    """Makes the segment's changes to a real container take place, so that `guarded` sees them."""


def is_plain(value: object) -> bool:
    """Whether the tracer would hand the value to a pure native function."""
    return False


def called_by_user() -> bool:
    return False


def fresh_iterator(iterator: Any) -> Any:
    """Marks the result of a stand-in that is about to return it."""
    return iterator


def exact_type(value: object) -> Any:
    return type(value)


def derives(kind: type, base: type) -> bool:
    """`issubclass` with no hooks."""
    return type.__subclasscheck__(base, kind)


def bind(attribute: Any, instance: object) -> Any:
    get = special(attribute, "__get__")
    return attribute if get is ABSENT else get(attribute, instance, type(instance))


def call_special(method: Any, instance: object, /, *args: Any, **kwargs: Any) -> Any:
    return bind(method, instance)(*args, **kwargs)


def assemble(kind: type, maker: Function, parts: tuple[Any, ...], /, **fields: Any) -> Any:
    """`maker(*parts)`, which has type `kind` and these native attributes."""
    return maker(*parts)


def tuple_of_type(kind: Any, items: tuple[Any, ...]) -> Any:
    native = next(base for base in kind.__mro__ if type(base.__new__) is type(tuple.__new__))
    return native.__new__(kind, items)


def parts_of(native: Any) -> Any:
    """The arguments that a dict view or one of `operator`'s getters was made from."""
    if isinstance(native, (operator.itemgetter, operator.attrgetter)):
        return native.__reduce__()[1]
    return (gc.get_referents(native)[0],)


def proxied(proxy: Any) -> Any:
    """The mapping behind a mappingproxy."""
    return parts_of(proxy)[0]


def identity_in(table: dict[int, Any], value: object) -> int:
    """`id(value)`, for use only as a key of `table`, all of whose keys are made so."""
    return id(value)


def read_field(owner: object, descriptor: Any) -> Any:
    """A native attribute that only `write_field` can have changed during the segment."""
    return descriptor.__get__(owner)


def iterate_copy(
    container: object, source: object, start: Function, part: int, kind: type
) -> Iterator[Any]:
    """`start(source)`, of type `kind`, which gives the container's keys (0), values or pairs."""
    return start(source)  # type: ignore[no-any-return]
