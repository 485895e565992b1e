"""Operators, with their reflected and in-place forms."""

import collections
import functools
import operator
import sys
from typing import Any

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    RAISES,
    assemble,
    call_special,
    derives,
    exact_type,
    parts_of,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.registry import PURE, Function, replaces

_ARITHMETIC = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "matmul": "@",
    "truediv": "/",
    "floordiv": "//",
    "mod": "%",
    "pow": "**",
    "lshift": "<<",
    "rshift": ">>",
    "and": "&",
    "or": "|",
    "xor": "^",
}
_COMPARISONS = {
    "lt": ("<", "gt"),
    "le": ("<=", "ge"),
    "eq": ("==", "eq"),
    "ne": ("!=", "ne"),
    "gt": (">", "lt"),
    "ge": (">=", "le"),
}
_SEQUENCES = (list, tuple, str, bytes, collections.deque)

# The method that each binary operator tries first.
BINARY: dict[Function, str] = {}
_FAMILIES = [
    (int, bool, float, complex),
    (set, frozenset),
    (bytes, bytearray, memoryview),
    (dict,),
    (range,),
    (list,),
    (tuple,),
    (str,),
    (collections.deque,),
    (type(None),),
]
# A sequence's `+` and `*` are a last resort, and raise where other methods would decline.
_SEQUENCE_METHODS = frozenset(
    getattr(kind, name)
    for kind in _SEQUENCES
    for name in ("__add__", "__mul__", "__rmul__", "__iadd__", "__imul__")
    if hasattr(kind, name)
)
# These decline an operand from outside their family of types.
SELECTIVE_METHODS = {
    method: family
    for family in _FAMILIES
    for kind in family
    for name, method in vars(kind).items()
    if name.strip("_") in {*_COMPARISONS, *_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC)}
    and method not in _SEQUENCE_METHODS
    and not (kind in (str, bytes, bytearray) and name == "__mod__")
}


def _is_sequence_method(method: object) -> bool:
    return exact_type(method) is _SLOT_WRAPPER and method in _SEQUENCE_METHODS


_SLOT_WRAPPER = type(list.__add__)


def _attempt(method: Any, left: object, right: object) -> Any:
    if method is ABSENT or _is_sequence_method(method):
        return NotImplemented
    return call_special(method, left, right)


def _arithmetic(left: Any, right: Any, name: str, reflected_name: str) -> Any:
    method = special(left, name)
    if exact_type(left) is exact_type(right):
        return _attempt(method, left, right)
    reflected = special(right, reflected_name)
    if derives(exact_type(right), exact_type(left)) and reflected is not special(
        left, reflected_name
    ):
        result = _attempt(reflected, right, left)
        return _attempt(method, left, right) if result is NotImplemented else result
    result = _attempt(method, left, right)
    return _attempt(reflected, right, left) if result is NotImplemented else result


def _register_arithmetic(stem: str, symbol: str, prefix: str) -> None:
    name, reflected_name, first_name = (
        f"__{stem}__",
        f"__r{stem}__",
        sys.intern(f"__{prefix}{stem}__"),
    )
    native = getattr(operator, first_name, divmod)
    label = f"{symbol}=" if prefix else "** or pow()" if stem == "pow" else symbol
    BINARY[native] = first_name

    @replaces(native)
    def apply(left: Any, right: Any, /) -> Any:
        result = _attempt(special(left, first_name), left, right) if prefix else NotImplemented
        if result is NotImplemented:
            result = _arithmetic(left, right, name, reflected_name)
        if result is not NotImplemented:
            return result
        for method in (special(left, first_name), special(left, name)):
            if _is_sequence_method(method):
                return method(left, right)
        if _is_sequence_method(special(right, reflected_name)):
            return special(right, reflected_name)(right, left)
        raise TypeError(
            f"unsupported operand type(s) for {label}: '{type_name(left)}' and '{type_name(right)}'"
        )


def _register_comparison(stem: str, symbol: str, mirror: str) -> None:
    name, mirrored_name = sys.intern(f"__{stem}__"), f"__{mirror}__"
    BINARY[getattr(operator, stem)] = name

    @replaces(getattr(operator, stem))
    def compare(left: Any, right: Any, /) -> Any:
        right_first = exact_type(left) is not exact_type(right) and derives(
            exact_type(right), exact_type(left)
        )
        result = (
            call_special(special(right, mirrored_name), right, left)
            if right_first
            else NotImplemented
        )
        if result is NotImplemented:
            result = call_special(special(left, name), left, right)
        if result is NotImplemented and not right_first:
            result = call_special(special(right, mirrored_name), right, left)
        if result is not NotImplemented:
            return result
        if stem == mirror:
            return (left is right) == (stem == "eq")
        raise TypeError(
            f"'{symbol}' not supported between instances of"
            f" '{type_name(left)}' and '{type_name(right)}'"
        )


def _register_unary(native: Function, name: str) -> None:
    PURE.append(native)

    @replaces(native)
    def apply(value: Any, /) -> Any:
        method = special(value, name)
        return untraced(RAISES, native, value) if method is ABSENT else call_special(method, value)


for _stem, _symbol in _ARITHMETIC.items():
    _register_arithmetic(_stem, _symbol, "")
    _register_arithmetic(_stem, _symbol, "i")
_register_arithmetic("divmod", "divmod()", "")
for _stem, (_symbol, _mirror) in _COMPARISONS.items():
    _register_comparison(_stem, _symbol, _mirror)
for _stem in ("neg", "pos", "invert", "abs"):
    _register_unary(getattr(operator, _stem), f"__{_stem}__")
_register_unary(abs, "__abs__")


@replaces(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    return base**exp if mod is None else untraced(OPAQUE, pow, base, exp, mod)


@replaces(operator.truth, bool)
def _truth(value: object, /) -> Any:
    method = special(value, "__bool__")
    if method is ABSENT:
        return len(value) > 0  # type: ignore[arg-type]
    result = call_special(method, value)
    if exact_type(result) is not bool:
        raise TypeError(f"__bool__ should return bool, returned {type_name(result)}")
    return result


@replaces(operator.not_)
def _not(value: object, /) -> bool:
    return not bool(value)


@replaces(len)
def _len(value: Any, /) -> Any:
    method = special(value, "__len__")
    if method is ABSENT:
        return untraced(RAISES, len, value)
    length = operator.index(call_special(method, value))
    if length < 0:
        raise ValueError("__len__() should return >= 0")
    return length


def is_among(item: object, items: Any) -> bool:
    for other in items:  # a generator is slower to trace
        if other is item or other == item:
            return True
    return False


@replaces(operator.contains)
def _contains(container: Any, item: object, /) -> Any:
    method = special(container, "__contains__")
    if method is not ABSENT:
        return bool(call_special(method, container, item))
    if special(container, "__iter__") is ABSENT and special(container, "__getitem__") is ABSENT:
        return untraced(RAISES, operator.contains, container, item)
    return is_among(item, container)


@replaces(operator.getitem)
def _subscript_class(owner: Any, key: Any, /) -> Any:
    if isinstance(owner, type) and hasattr(owner, "__class_getitem__"):
        return owner.__class_getitem__(key)
    return untraced(RAISES, operator.getitem, owner, key)


def _get_items(keys: tuple[Any, ...], owner: Any) -> Any:
    items = tuple([owner[key] for key in keys])
    return items if len(items) > 1 else items[0]


def _get_attributes(paths: tuple[str, ...], owner: Any) -> Any:
    items = tuple([functools.reduce(getattr, path.split("."), owner) for path in paths])
    return items if len(items) > 1 else items[0]


def _register_getter(native: Any, get: Function) -> None:
    @replaces(native)
    def create(first: Any, /, *rest: Any) -> Any:
        return assemble(native, native, (first, *rest))

    @replaces(native.__call__)
    def call(self: Any, owner: Any, /) -> Any:
        return get(parts_of(self), owner)


_register_getter(operator.itemgetter, _get_items)
_register_getter(operator.attrgetter, _get_attributes)
