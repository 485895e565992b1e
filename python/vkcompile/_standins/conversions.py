"""Conversions to text and numbers, for values that are not plain data."""

import operator
from typing import Any

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    RAISES,
    call_special,
    derives,
    exact_type,
    guarded,
    is_plain,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.registry import Function, replaces


def _text(value: object, name: str) -> Any:
    text = call_special(special(value, name), value)
    if not derives(exact_type(text), str):
        raise TypeError(f"{name} returned non-string (type {type_name(text)})")
    return text


@replaces(repr, object.__str__)
def _repr(value: object, /) -> Any:
    return _text(value, "__repr__")


@replaces(str)
def _str(*args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        return _text(args[0], "__str__")
    return untraced(OPAQUE, str, *args, **kwargs)


@replaces(format)
def _format(value: object, spec: str = "", /) -> Any:
    text = call_special(special(value, "__format__"), value, spec)
    if not derives(exact_type(text), str):
        raise TypeError(f"__format__ must return a str, not {type_name(text)}")
    return text


@replaces(object.__format__)
def _format_object(self: object, spec: str) -> Any:
    return untraced(RAISES, object.__format__, self, spec) if spec else str(self)


@replaces(vars(type)["__repr__"])
def _repr_class(self: type) -> Any:
    return guarded(type.__repr__, self)


@replaces(str.join)
def _join(self: str, pieces: Any) -> Any:
    listed = list(pieces)
    if is_plain(listed) or all([type(piece) is str for piece in listed]):
        return self.join(listed)
    return untraced(OPAQUE, str.join, self, listed)


def _register_number(native: Function, kind: type, name: str) -> None:
    @replaces(native)
    def convert(*args: Any, **kwargs: Any) -> Any:
        method = special(args[0], name) if len(args) == 1 and not kwargs else ABSENT
        if method is ABSENT:
            return untraced(OPAQUE, native, *args, **kwargs)
        number = call_special(method, args[0])
        if exact_type(number) is kind:
            return number
        if not derives(exact_type(number), kind):
            raise TypeError(f"{name} returned non-{kind.__name__} (type {type_name(number)})")
        return kind(number)


_register_number(int, int, "__int__")
_register_number(float, float, "__float__")
_register_number(operator.index, int, "__index__")


@replaces(round)
def _round(number: Any, ndigits: Any = None) -> Any:
    method = special(number, "__round__")
    if method is ABSENT:
        return untraced(RAISES, round, number, ndigits)
    return (
        call_special(method, number) if ndigits is None else call_special(method, number, ndigits)
    )


@replaces(hash)
def _hash(value: Any, /) -> Any:
    method = special(value, "__hash__")
    if method is None:
        return untraced(RAISES, hash, value)
    number = call_special(method, value)
    return number if -(2**63) <= number < 2**63 and number != -1 else hash(number)
