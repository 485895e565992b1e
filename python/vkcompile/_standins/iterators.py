"""The iterator protocol, and the iterators of the built-in containers."""

import gc
import itertools
from collections import OrderedDict, deque
from typing import Any, Self

from vkcompile._standins.generators import generator
from vkcompile._standins.intrinsics import (
    ABSENT,
    RAISES,
    Imitation,
    call_special,
    exact_type,
    iterate_copy,
    parts_of,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.registry import replaces

_SEQUENCES: tuple[Any, ...] = ([], (), range(0), range(2**64), "a", "\xe9", b"")
_SEQUENCE_ITERATORS = {type(iter(sequence)) for sequence in _SEQUENCES}
_LIST_ITERATOR = type(iter([0]))
# The iterators that the engine models.
CURSOR_TYPES = set(_SEQUENCE_ITERATORS)

# A real dict or set iterator can be read only by copying what it has left, once for each segment.
_MAX_COPIED = 256


def inspect(iterator: Any) -> tuple[Any, int, Any] | None:
    """A real iterator's items, its position in them, and the container they were copied from."""
    if type(iterator) in _SEQUENCE_ITERATORS:
        _, (items,), *position = iterator.__reduce__()
        if type(items) in (str, bytes, range) or isinstance(items, (list, tuple)):
            return items, position[0] or 0 if position else 0, None
        return None
    referents = gc.get_referents(iterator)
    container = next(
        (part for part in referents if isinstance(part, (dict, set, frozenset, deque))), None
    )
    if container is None:
        return (), 0, None
    if (
        isinstance(container, deque)
        or type(container).__len__ not in _NATIVE_LENGTHS
        or len(container) > _MAX_COPIED
    ):
        return None
    try:
        return iterator.__reduce__()[1][0], 0, container
    except (RuntimeError, KeyError):  # the container has changed
        return None


_NATIVE_LENGTHS = (dict.__len__, set.__len__, frozenset.__len__)


def seek(iterator: Any, items: Any, position: int, length: int) -> None:
    """Moves an iterator to a place that it reached when `items` was at least `length` long."""
    missing = length - list.__len__(items) if isinstance(items, list) else 0
    if missing <= 0:
        iterator.__setstate__(position)
        return
    list.extend(items, [None] * missing)  # `__setstate__` stops at the list's end
    iterator.__setstate__(position)
    list.__delitem__(items, slice(-missing, None))


def advance(iterator: Any, count: int | None) -> None:
    if count is None or type(iterator) is not _LIST_ITERATOR:
        deque(itertools.islice(iterator, count), 0)
    else:
        seek(iterator, iterator.__reduce__()[1][0], count, count)


def _register_container(example: Any, part: int, is_view: bool) -> None:
    start, kind = type(example).__iter__, type(iter(example))
    CURSOR_TYPES.add(kind)

    @replaces(start)
    def iterate(source: Any) -> Any:
        return iterate_copy(parts_of(source)[0] if is_view else source, source, start, part, kind)


for _kind in (dict, OrderedDict, set, frozenset, deque):
    _register_container(_kind(), 0, False)
for _mapping in (dict[int, int](), OrderedDict[int, int]()):
    for _part, _view in enumerate((_mapping.keys(), _mapping.values(), _mapping.items())):
        _register_container(_view, _part, True)


@replaces(next)
def _next_or_default(iterator: Any, default: Any, /) -> Any:
    if exact_type(iterator) is generator:
        finished, item = iterator._advance(None, None)
        return default if finished else item
    try:
        return call_special(special(iterator, "__next__"), iterator)
    except StopIteration:
        return default


class ImitatedIterator(Imitation, of=object):
    __slots__ = ()

    def __iter__(self) -> Self:
        return self


class _ByIndex(ImitatedIterator, of=type(iter(type("Indexed", (), {"__getitem__": id})()))):
    __slots__ = ("_position", "_sequence")

    def __init__(self, sequence: Any) -> None:
        self._sequence, self._position = sequence, 0

    def __next__(self) -> Any:
        if self._sequence is not None:
            try:
                item = self._sequence[self._position]
            except (IndexError, StopIteration):
                self._sequence = None
            else:
                self._position += 1
                return item
        raise StopIteration


class _Until(ImitatedIterator, of=type(iter(int, 0))):
    __slots__ = ("_function", "_sentinel")

    def __init__(self, function: Any, sentinel: object) -> None:
        self._function, self._sentinel = function, sentinel

    def __next__(self) -> Any:
        if self._function is not None:
            try:
                item = self._function()
            except StopIteration:
                item = self._sentinel
            if not (self._sentinel is item or self._sentinel == item):
                return item
            self._function = None
        raise StopIteration


@replaces(iter)
def _iter(source: Any, /, *sentinel: object) -> Any:
    if len(sentinel) == 1 and callable(source):
        return _Until(source, sentinel[0])
    method = special(source, "__iter__")
    if (
        sentinel
        or method is None
        or (method is ABSENT and special(source, "__getitem__") is ABSENT)
    ):
        return untraced(RAISES, iter, source, *sentinel)
    if method is ABSENT:
        return _ByIndex(source)
    iterator = call_special(method, source)
    if special(iterator, "__next__") is ABSENT:
        raise TypeError(f"iter() returned non-iterator of type '{type_name(iterator)}'")
    return iterator
