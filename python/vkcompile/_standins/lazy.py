"""Iterators that wrap other iterators: `zip`, `map` and the like."""

from __future__ import annotations

import operator
from types import WrapperDescriptorType
from typing import Any

from vkcompile._standins.intrinsics import (
    ABSENT,
    RAISES,
    Imitation,
    call_special,
    derives,
    exact_type,
    fresh_iterator,
    guarded,
    special,
    untraced,
)
from vkcompile._standins.iterators import ImitatedIterator, seek
from vkcompile._standins.registry import Function, replaces


def imitating(imitation: Any) -> Any:
    """Registers an iterator class. An `_as_native` makes the real thing from its slots."""

    @replaces(imitation._imitates)
    def create(*args: Any, **kwargs: Any) -> Any:
        return fresh_iterator(imitation(*args, **kwargs))

    return imitation


class Relay(ImitatedIterator, of=object):
    __slots__ = ("_source",)

    def __init__(self, source: Any) -> None:
        self._source = source

    def __next__(self) -> Any:
        return next(self._source)


def _started(source: Any) -> Any:
    """An iterator that can be given to `iter` without running the program's `__iter__` again."""
    is_inert = type(special(source, "__iter__")) is WrapperDescriptorType
    return source if is_inert or derives(exact_type(source), Imitation) else Relay(source)


@imitating
class _Zip(ImitatedIterator, of=zip):
    __slots__ = ("_sources", "_strict")
    _as_native = staticmethod(lambda sources, strict: zip(*map(_started, sources), strict=strict))

    def __init__(self, *sources: Any, strict: bool = False) -> None:
        self._sources, self._strict = tuple([iter(source) for source in sources]), strict

    def __next__(self) -> tuple[Any, ...]:
        items: list[Any] = []
        for source in self._sources:
            item = next(source, ABSENT)
            if item is ABSENT:
                if self._strict:
                    self._check_lengths(len(items))
                raise StopIteration
            items.append(item)
        if not items:
            raise StopIteration
        return tuple(items)

    def _check_lengths(self, ended: int) -> None:
        for position in range(ended or 1, len(self._sources)):
            if ended or next(self._sources[position], ABSENT) is not ABSENT:
                others = "argument 1" if position == 1 else f"arguments 1-{position}"
                length = "shorter" if ended else "longer"
                raise ValueError(f"zip() argument {position + 1} is {length} than {others}")


@imitating
class _Map(ImitatedIterator, of=map):
    __slots__ = ("_function", "_sources")
    _as_native = staticmethod(lambda function, sources: map(function, *map(_started, sources)))

    def __init__(self, function: Function, source: Any, /, *sources: Any) -> None:
        self._function, self._sources = function, tuple([iter(each) for each in (source, *sources)])

    def __next__(self) -> Any:
        return self._function(*[next(source) for source in self._sources])


@imitating
class _Filter(ImitatedIterator, of=filter):
    __slots__ = ("_source", "_test")
    _as_native = staticmethod(lambda source, test: filter(test, _started(source)))

    def __init__(self, test: Function | None, source: Any, /) -> None:
        self._test, self._source = bool if test is None else test, iter(source)

    def __next__(self) -> Any:
        while True:
            item = next(self._source)
            if self._test(item):
                return item


def _register_native(native: Any, imitation: Any) -> None:
    """These keep all their state in their sources, so an imitation can take one step for them."""

    @replaces(native.__next__)
    def step(self: Any) -> Any:
        _, parts, *strict = guarded(native.__reduce__, self)
        skipped = 0 if native is zip else 1
        parts = (*parts[:skipped], *[_started(source) for source in parts[skipped:]])
        return next(imitation(*parts, strict=True) if strict else imitation(*parts))


_register_native(zip, _Zip)
_register_native(map, _Map)
_register_native(filter, _Filter)


@imitating
class _Enumerate(ImitatedIterator, of=enumerate):
    __slots__ = ("_next", "_source")
    _as_native = staticmethod(lambda start, source: enumerate(_started(source), start))

    def __init__(self, iterable: Any, start: int = 0) -> None:
        self._next, self._source = operator.index(start), iter(iterable)

    def __next__(self) -> tuple[int, Any]:
        item = next(self._source)
        self._next += 1
        return self._next - 1, item


class _Reversed(ImitatedIterator, of=reversed):
    __slots__ = ("_left", "_sequence")

    @staticmethod
    def _as_native(left: int, sequence: Any) -> Any:
        native: Any
        if type(sequence) in (list, tuple, str, bytes):
            native = reversed(sequence)
            seek(native, sequence, left - 1, left)
        else:  # `reversed` would run the sequence's own methods again
            native = object.__new__(_Reversed)
            native._left, native._sequence = left, sequence
        return native

    def __init__(self, sequence: Any) -> None:
        self._sequence, self._left = sequence, len(sequence)

    def __next__(self) -> Any:
        left, self._left = self._left, 0
        if left > 0:
            try:
                item = self._sequence[left - 1]
            except (IndexError, StopIteration):
                pass
            else:
                self._left = left - 1
                return item
        raise StopIteration


class _ReversedList(ImitatedIterator, of=type(reversed([0]))):
    __slots__ = _Reversed.__slots__
    _as_native, __init__, __next__ = _Reversed._as_native, _Reversed.__init__, _Reversed.__next__


@replaces(reversed)
def _reversed(sequence: Any, /) -> Any:
    method = special(sequence, "__reversed__")
    if method is None or (method is ABSENT and special(sequence, "__getitem__") is ABSENT):
        return untraced(RAISES, reversed, sequence)
    if type(sequence) is list:
        return fresh_iterator(_ReversedList(sequence))
    if method is ABSENT:
        return fresh_iterator(_Reversed(sequence))
    return iter(sequence[::-1]) if type(sequence) is range else call_special(method, sequence)
