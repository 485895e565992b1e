"""Objects: construction, attributes, classes and calls."""

import _abc  # type: ignore[import-not-found]
import functools
import operator
from types import GenericAlias, ModuleType, SimpleNamespace, UnionType
from typing import Any, NoReturn

from vkcompile._controls import FULLGRAPH
from vkcompile._engine import Entry
from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    RAISES,
    assemble,
    bind,
    call_special,
    derives,
    error_on_break,
    exact_type,
    guarded,
    set_error_on_break,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.registry import Function, replaces


def bind_and_call(method: Any, instance: object, /, *args: Any, **kwargs: Any) -> Any:
    return bind(method, instance)(*args, **kwargs)


def is_iterable(value: object) -> bool:
    return special(value, "__iter__") is not ABSENT or special(value, "__getitem__") is not ABSENT


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    instance = kind.__new__(kind, *args, **kwargs)
    if derives(exact_type(instance), kind):
        result = call_special(special(instance, "__init__"), instance, *args, **kwargs)
        if result is not None:
            raise TypeError(f"__init__() should return None, not '{type_name(result)}'")
    return instance


def no_attribute(owner: Any, name: str) -> NoReturn:
    if derives(exact_type(owner), type):
        subject = f"type object '{owner.__name__}'"
    elif derives(exact_type(owner), ModuleType):
        subject = f"module '{owner.__dict__.get('__name__')}'"
    else:
        subject = f"'{type_name(owner)}' object"
    raise AttributeError(f"{subject} has no attribute '{name}'", name=name, obj=owner)


def _find_attribute(owner: object, name: str) -> Any:
    hook = special(owner, "__getattr__")
    try:
        return call_special(special(owner, "__getattribute__"), owner, name)
    except AttributeError:
        if hook is ABSENT:
            raise
    return call_special(hook, owner, name)


@replaces(getattr)
def _getattr(owner: object, name: str, default: Any = _find_attribute, /) -> Any:
    if default is _find_attribute:
        return _find_attribute(owner, name)
    try:
        return _find_attribute(owner, name)
    except AttributeError:
        return default


@replaces(hasattr)
def _hasattr(owner: object, name: str, /) -> bool:
    return getattr(owner, name, ABSENT) is not ABSENT


@replaces(vars)
def _vars(*owner: Any) -> Any:
    if len(owner) == 1 and not isinstance(owner[0], type) and hasattr(owner[0], "__dict__"):
        return owner[0].__dict__
    return untraced(OPAQUE, vars, *owner)


@replaces(callable)
def _callable(value: object, /) -> bool:
    return special(value, "__call__") is not ABSENT


@replaces(property.__set__)
def _set_property(self: property, instance: object, value: Any) -> None:
    if self.fset is None:
        untraced(RAISES, property.__set__, self, instance, value)
    else:
        self.fset(instance, value)


@replaces(property.__delete__)
def _delete_property(self: property, instance: object) -> None:
    if self.fdel is None:
        untraced(RAISES, property.__delete__, self, instance)
    else:
        self.fdel(instance)


def _check_by_hook(native: Function, hook: str, subject: Any, kinds: Any) -> bool:
    if exact_type(kinds) is UnionType:
        kinds = kinds.__args__
    if derives(exact_type(kinds), tuple):
        for kind in kinds:  # a generator is slower to trace
            if native(subject, kind):
                return True
        return False
    method = special(kinds, hook)
    if method is ABSENT:
        return bool(untraced(RAISES, native, subject, kinds))
    return bool(call_special(method, kinds, subject))


@replaces(isinstance)
def _isinstance(value: object, kinds: Any, /) -> bool:
    return _check_by_hook(isinstance, "__instancecheck__", value, kinds)


@replaces(issubclass)
def _issubclass(kind: type, kinds: Any, /) -> bool:
    return _check_by_hook(issubclass, "__subclasscheck__", kind, kinds)


@replaces(vars(type)["__instancecheck__"])
def _is_instance_by_class(kind: type, value: object) -> bool:
    if derives(exact_type(value), kind):
        return True
    claimed = getattr(value, "__class__", None)
    return isinstance(claimed, type) and derives(claimed, kind)


@replaces(vars(type)["__subclasscheck__"])
def _is_subclass_by_class(base: type, kind: Any) -> Any:
    if derives(exact_type(kind), type):
        return derives(kind, base)
    return untraced(RAISES, type.__subclasscheck__, base, kind)


@replaces(_abc._abc_subclasscheck)
def _is_abstract_subclass(base: type, kind: type) -> Any:
    return guarded(_abc._abc_subclasscheck, base, kind)


@replaces(_abc._abc_instancecheck)
def _is_abstract_instance(base: type, value: object) -> bool:
    return issubclass(value.__class__, base) or issubclass(exact_type(value), base)


@replaces(vars(type)["__or__"], UnionType.__or__)
def _union(left: Any, right: Any) -> Any:
    is_type = right is None or isinstance(right, (type, UnionType, GenericAlias))
    return guarded(operator.or_, left, right) if is_type else NotImplemented


@replaces(*[vars(kind)["__class_getitem__"] for kind in (list, tuple, dict, set, frozenset)])
def _generic_alias(kind: type, parameters: Any) -> Any:
    if type(parameters) is tuple:
        return guarded(_alias_of_several, kind, *parameters)
    return guarded(GenericAlias, kind, parameters)


def _alias_of_several(kind: type, *parameters: Any) -> Any:
    return GenericAlias(kind, parameters)


@replaces(object.__eq__)
def _is_same(self: object, other: object) -> Any:
    return True if self is other else NotImplemented


@replaces(object.__ne__)
def _is_not_equal(self: object, other: object) -> Any:
    equal = call_special(special(self, "__eq__"), self, other)
    return equal if equal is NotImplemented else not equal


@replaces(*[vars(object)[name] for name in ("__lt__", "__le__", "__gt__", "__ge__")])
def _is_unordered(self: object, other: object) -> Any:
    return NotImplemented


@replaces(SimpleNamespace.__init__)
def _initialize_namespace(self: SimpleNamespace, /, **attributes: Any) -> None:
    self.__dict__.update(attributes)


@replaces(staticmethod.__call__)
def _call_static(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return self.__func__(*args, **kwargs)


def _make_partial(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    partial: Any = functools.partial(function)
    partial.__setstate__((function, args, keywords, None))
    return partial


@replaces(functools.partial)
def _partial(function: Any, /, *args: Any, **keywords: Any) -> Any:
    if not callable(function):
        untraced(RAISES, functools.partial, function)
    if exact_type(function) is functools.partial and not function.__dict__:
        function, args, keywords = function.func, function.args + args, function.keywords | keywords
    parts = (function, args, keywords)
    return assemble(
        functools.partial, _make_partial, parts, func=function, args=args, keywords=keywords
    )


@replaces(functools.partial.__call__)
def _call_partial(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    return self.func(*self.args, *args, **{**self.keywords, **kwargs})


@replaces(Entry.__call__)
def _call_compiled(self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A compiled function that another calls becomes a part of the caller's graphs."""
    if not self._fullgraph:
        return self._target(*args, **kwargs)
    outer = error_on_break()
    set_error_on_break(FULLGRAPH)
    try:
        return self._target(*args, **kwargs)
    finally:
        set_error_on_break(outer)
