"""What the bytecode instructions do that are not a plain call of an operator."""

import builtins
import contextlib
import sys
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from vkcompile._engine import BREAK_KINDS
from vkcompile._standins.intrinsics import (
    ABSENT,
    RAISES,
    bind,
    call_spread,
    guarded,
    is_empty,
    settle,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.protocols import is_iterable
from vkcompile._standins.registry import Function, pure, replaces

type Namespace = dict[str, Any]

_IMPORT = BREAK_KINDS["Import"]
_BUILTIN_IMPORT = builtins.__import__
_COUNTS_SURPLUS = sys.version_info >= (3, 14)


def enter(target: Function, args: tuple[Any, ...], kwargs: Namespace | None) -> Any:
    """The outermost frame of every compiled call."""
    return call_spread(target, None, args, kwargs)


def _unbound(name: str) -> UnboundLocalError:
    return UnboundLocalError(
        f"cannot access local variable '{name}' where it is not associated with a value"
    )


def require_bound(value: Any, name: str) -> Any:
    if is_empty(value):
        raise _unbound(name)
    return value


def make_cell(value: object) -> CellType:
    return CellType() if is_empty(value) else CellType(value)


def load_cell(cell: CellType, name: str, is_free: bool) -> Any:
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return _empty_cell(cell, name, is_free)


@replaces(load_cell)
def _empty_cell(cell: CellType, name: str, is_free: bool) -> Any:
    if is_free:
        raise NameError(
            f"cannot access free variable '{name}' where it is not associated with a value"
            " in enclosing scope",
            name=name,
        )
    raise _unbound(name)


def store_cell(value: object, cell: CellType) -> None:
    if is_empty(value):
        del cell.cell_contents
    else:
        cell.cell_contents = value


def _undefined(name: str) -> NameError:
    return NameError(f"name '{name}' is not defined", name=name)


def load_global(namespace: Namespace, fallback: Namespace, name: str) -> Any:
    if name in namespace:
        return namespace[name]
    if name in fallback:
        return fallback[name]
    raise _undefined(name)


def store_global(value: object, namespace: Namespace, name: str) -> None:
    if not is_empty(value):
        dict.__setitem__(namespace, name, value)
    elif name in namespace:
        del namespace[name]
    else:
        raise _undefined(name)


def build_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def build_list(*items: Any) -> list[Any]:
    return [*items]


def build_set(*items: Any) -> set[Any]:
    result = set()
    for item in items:
        result.add(item)
    return result


def build_dict(*items: Any) -> dict[Any, Any]:
    return dict(zip(items[::2], items[1::2], strict=True))


def build_keyed_dict(*values_then_keys: Any) -> dict[Any, Any]:
    return dict(zip(values_then_keys[-1], values_then_keys, strict=False))


@pure
def build_string(*pieces: str) -> str:
    return "".join(pieces)


def extend_list(target: list[Any], items: Any) -> None:
    if not is_iterable(items):
        raise TypeError(f"Value after * must be an iterable, not {type_name(items)}")
    target.extend(items)


def update_dict(target: dict[Any, Any], source: Any) -> None:
    if not hasattr(source, "keys"):
        raise TypeError(f"'{type_name(source)}' object is not a mapping")
    target.update(source)


def _call_label(callee: Any) -> str:
    name, module = getattr(callee, "__qualname__", None), getattr(callee, "__module__", None)
    if name is None:
        return str(callee)
    return f"{name}()" if module in (None, "builtins") else f"{module}.{name}()"


def merge_keywords(source: Any, target: Namespace, second_slot: Any, first_slot: Any) -> None:
    callee = second_slot if is_empty(first_slot) else first_slot
    if not hasattr(source, "keys"):
        raise TypeError(
            f"{_call_label(callee)} argument after ** must be a mapping, not {type_name(source)}"
        )
    if special(source, "__iter__") is dict.__iter__:  # then its other overrides do not count
        source = {**source}
    for name in source.keys():  # a mapping need not be iterable
        if name in target:
            raise TypeError(
                f"{_call_label(callee)} got multiple values for keyword argument '{name}'"
            )
        target[name] = source[name]


def reject_spread(callee: Any, items: object) -> NoReturn:
    raise TypeError(
        f"{_call_label(callee)} argument after * must be an iterable, not {type_name(items)}"
    )


@replaces(call_spread)
def _spread_iterable(
    first_slot: Any, second_slot: Any, items: Any, kwargs: Namespace | None
) -> Any:
    if not is_iterable(items):
        reject_spread(second_slot if is_empty(first_slot) else first_slot, items)
    return call_spread(first_slot, second_slot, tuple([item for item in items]), kwargs)


def _take(source: Any, count: int, expectation: str) -> tuple[list[Any], Any]:
    if not is_iterable(source):
        raise TypeError(f"cannot unpack non-iterable {type_name(source)} object")
    iterator = iter(source)
    items: list[Any] = []
    while len(items) < count:
        item = next(iterator, ABSENT)
        if item is ABSENT:
            raise ValueError(
                f"not enough values to unpack (expected {expectation}, got {len(items)})"
            )
        items.append(item)
    return items, iterator


def unpack(source: Any, count: int) -> tuple[Any, ...]:
    items, rest = _take(source, count, str(count))
    if next(rest, ABSENT) is not ABSENT:
        is_counted = _COUNTS_SURPLUS and type(source) in (list, tuple, dict)
        found = f", got {len(source)}" if is_counted else ""
        raise ValueError(f"too many values to unpack (expected {count}{found})")
    return tuple(items)


def unpack_starred(source: Any, before: int, after: int) -> tuple[Any, ...]:
    items, rest = _take(source, before + after, f"at least {before + after}")
    items.extend(rest)
    end = len(items) - after
    return (*items[:before], items[before:end], *items[end:])


def make_function(
    closure: Any, code: CodeType, namespace: Namespace, fallback: Namespace
) -> FunctionType:
    return FunctionType(code, namespace, None, None, closure)


def set_function_attribute(value: Any, function: FunctionType, flag: int) -> FunctionType:
    if flag == 1:
        function.__defaults__ = value
    elif flag == 2:
        function.__kwdefaults__ = value
    elif flag == 4:
        function.__annotations__ = build_dict(*value)
    else:
        function.__annotate__ = value  # type: ignore[attr-defined]
    return function


def call_super(callee: Function, owner: type, instance: object, explicit: bool) -> Any:
    return callee(owner, instance) if explicit or callee is super else callee()


def context_methods(manager: object) -> tuple[Function, Function]:
    on_enter, on_exit = special(manager, "__enter__"), special(manager, "__exit__")
    if on_enter is ABSENT or on_exit is ABSENT:
        detail = "" if on_enter is ABSENT else " (missed __exit__ method)"
        raise TypeError(
            f"'{type_name(manager)}' object does not support the context manager protocol{detail}"
        )
    return bind(on_enter, manager), bind(on_exit, manager)


def context_method(manager: Any, name: str) -> Any:
    """Python 3.14 looks the two up one at a time."""
    method = special(manager, name)
    if method is not ABSENT:
        return bind(method, manager)
    detail = f"does not support the context manager protocol (missed {name} method)"
    if special(manager, "__aenter__") is not ABSENT and special(manager, "__aexit__") is not ABSENT:
        detail += " but it supports the asynchronous context manager protocol."
        detail += " Did you mean to use 'async with'?"
    kind = type(manager)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    raise TypeError(f"'{module}{kind.__qualname__}' object {detail}")


def _modules() -> dict[str, ModuleType]:
    return sys.modules


def _already_imported(
    name: str, wanted: tuple[str, ...] | None, level: int, package: str | None
) -> Any:
    if level > 0:
        parent = (package or "").rsplit(".", level - 1)[0]
        name = f"{parent}.{name}" if name else parent
    module = sys.modules.get(name)
    if not isinstance(module, ModuleType) or getattr(
        vars(module).get("__spec__"), "_initializing", False
    ):
        return None
    if not wanted:
        return sys.modules.get(name.partition(".")[0])
    return module if "__path__" not in vars(module) or vars(module).keys() >= set(wanted) else None


def import_name(
    level: int, wanted: tuple[str, ...] | None, name: str, namespace: Namespace, fallback: Namespace
) -> Any:
    load = fallback["__import__"]
    if load is _BUILTIN_IMPORT:
        settle(guarded(_modules))
        module = guarded(_already_imported, name, wanted, level, namespace.get("__package__"))
        if module is not None:
            return module
    return untraced(_IMPORT, load, name, namespace, None, wanted, level)


def _import_missing(module: Any, name: str) -> Any:
    package, path = (
        getattr(module, "__name__", "<unknown module name>"),
        getattr(module, "__file__", None),
    )
    if f"{package}.{name}" in sys.modules:
        return sys.modules[f"{package}.{name}"]
    message = f"cannot import name {name!r} from {package!r} ({path or 'unknown location'})"
    raise ImportError(message, name=package, path=path)


def import_from(module: Any, name: str) -> Any:
    value = getattr(module, name, ABSENT)
    return untraced(RAISES, _import_missing, module, name) if value is ABSENT else value
