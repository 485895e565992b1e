"""Finds the expression by which a program reaches an object. Runs none of the program's code."""

import collections
import contextlib
import itertools
import types
from collections.abc import Iterator
from typing import Any

import torch

from vkcompile._engine import instance_dict
from vkcompile._sources import describe

# Whether it is the user's, its code, its variables and its globals.
type Scope = tuple[bool, types.CodeType, dict[str, Any], dict[str, Any]]

_MAX_OBJECTS = 20_000
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")


def _namespace(value: object) -> dict[Any, Any] | None:
    if value is None or issubclass(type(value), type):
        return None
    with contextlib.suppress(AttributeError):
        return instance_dict(value)  # type: ignore[no-any-return]
    return None


def _neighbours(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if kind is types.CellType:
        with contextlib.suppress(ValueError):
            yield path, value.cell_contents
    elif issubclass(kind, dict):
        yield from ((f"{path}[{describe(key)}]", item) for key, item in dict.items(value))
    elif kind is list or kind is tuple:
        yield from ((f"{path}[{index}]", item) for index, item in enumerate(value))
    elif kind is not types.ModuleType:
        for name, item in (_namespace(value) or {}).items():
            if name in _MODULE_TABLES and issubclass(kind, torch.nn.Module):
                yield from ((f"{path}.{inner}", each) for inner, each in dict.items(item))
            else:
                yield f"{path}.{name}", item


def _holds_attributes(value: object, target: object) -> bool:
    namespace = _namespace(value)
    if namespace is None:
        return False
    return namespace is target or any(namespace.get(name) is target for name in _MODULE_TABLES)


def path_to(target: object, key: object, scopes: list[Scope]) -> str | None:
    """The shortest path from the innermost frame that has one. `key` is an entry, or None."""
    for _, code, variables, namespace in sorted(scopes, key=lambda scope: not scope[0]):
        if target is namespace:
            return str(key)
        used = {name: namespace[name] for name in code.co_names if name in namespace}
        waiting = collections.deque((used | variables).items())
        seen: set[int] = set()
        while waiting and len(seen) < _MAX_OBJECTS:
            path, value = waiting.popleft()
            is_class = value is target and issubclass(type(value), type)
            if key is not None and (is_class or _holds_attributes(value, target)):
                return f"{path}.{key}"
            if value is target:
                return path if key is None else f"{path}[{describe(key)}]"
            if id(value) not in seen:
                seen.add(id(value))
                waiting += itertools.islice(_neighbours(path, value), _MAX_OBJECTS - len(waiting))
    return None
