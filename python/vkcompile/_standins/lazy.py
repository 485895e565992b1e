"""Iterators that wrap other iterators: `zip`, `map` and the like, and `itertools`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from types import WrapperDescriptorType
from typing import Any, Self

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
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
from vkcompile._standins.iterators import seek
from vkcompile._standins.registry import Function, replaces


def _imitation(imitation: Any) -> Any:
    """Registers an iterator class. Its `_as_native` makes the real thing from its slots."""

    @replaces(imitation._imitates)
    def create(*args: Any, **kwargs: Any) -> Any:
        return fresh_iterator(imitation(*args, **kwargs))

    return imitation


class _Iterator(Imitation, of=object):
    __slots__ = ()

    def __iter__(self) -> Self:
        return self


class _Relay(_Iterator, of=object):
    __slots__ = ("_source",)

    def __init__(self, source: Any) -> None:
        self._source = source

    def __next__(self) -> Any:
        return next(self._source)


def _started(source: Any) -> Any:
    """An iterator that can be given to `iter` without running the program's `__iter__` again."""
    is_inert = type(special(source, "__iter__")) is WrapperDescriptorType
    return source if is_inert or derives(exact_type(source), Imitation) else _Relay(source)


@_imitation
class _Zip(_Iterator, of=zip):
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


@_imitation
class _Map(_Iterator, of=map):
    __slots__ = ("_function", "_sources")
    _as_native = staticmethod(lambda function, sources: map(function, *map(_started, sources)))

    def __init__(self, function: Function, source: Any, /, *sources: Any) -> None:
        self._function, self._sources = function, tuple([iter(each) for each in (source, *sources)])

    def __next__(self) -> Any:
        return self._function(*[next(source) for source in self._sources])


@_imitation
class _Filter(_Iterator, of=filter):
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


@_imitation
class _Enumerate(_Iterator, of=enumerate):
    __slots__ = ("_next", "_source")
    _as_native = staticmethod(lambda start, source: enumerate(_started(source), start))

    def __init__(self, iterable: Any, start: int = 0) -> None:
        self._next, self._source = operator.index(start), iter(iterable)

    def __next__(self) -> tuple[int, Any]:
        item = next(self._source)
        self._next += 1
        return self._next - 1, item


class _Reversed(_Iterator, of=reversed):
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


@replaces(reversed)
def _reversed(sequence: Any, /) -> Any:
    method = special(sequence, "__reversed__")
    if method is None or (method is ABSENT and special(sequence, "__getitem__") is ABSENT):
        return untraced(RAISES, reversed, sequence)
    if method is ABSENT or type(sequence) is list:
        return fresh_iterator(_Reversed(sequence))
    return iter(sequence[::-1]) if type(sequence) is range else call_special(method, sequence)


def _generated(native: Any) -> Callable[..., Function]:
    """Registers a function that checks the arguments of `native` and returns a generator."""

    class Generated(_Iterator, of=native):
        __slots__ = ("_items",)

        def __init__(self, items: Any) -> None:
            self._items = items

        def __next__(self) -> Any:
            return next(self._items)

    def register(start: Function, *keys: object) -> Function:
        replaces(*keys or (native,))(
            lambda *args, **kwargs: fresh_iterator(Generated(start(*args, **kwargs)))
        )
        return start

    return register


def _flatten(sources: Any) -> Any:
    return (item for source in sources for item in source)


_chain = _generated(itertools.chain)
_chain(lambda *sources: _flatten(sources))
_chain(lambda _, sources: _flatten(sources), vars(itertools.chain)["from_iterable"])
_generated(itertools.starmap)(lambda function, source: (function(*args) for args in source))
_generated(itertools.filterfalse)(
    lambda test, source: (item for item in source if not (test or bool)(item))
)
_generated(itertools.compress)(
    lambda data, selectors: (item for item, keep in zip(data, selectors, strict=False) if keep)
)


@_imitation
class _Count(_Iterator, of=itertools.count):
    __slots__ = ("_next", "_step")
    _as_native = itertools.count

    def __init__(self, start: Any = 0, step: Any = 1) -> None:
        if type(start) is not int or type(step) is not int:
            untraced(OPAQUE, itertools.count, start, step)  # it raises unless they are numbers
        self._next, self._step = start, step

    def __next__(self) -> Any:
        value = self._next
        self._next = value + self._step
        return value


@_imitation
class _Repeat(_Iterator, of=itertools.repeat):
    __slots__ = ("_item", "_left")
    _as_native = staticmethod(
        lambda item, left: itertools.repeat(item) if left is None else itertools.repeat(item, left)
    )

    def __init__(self, object: Any, times: Any = ABSENT) -> None:
        self._item, self._left = object, None if times is ABSENT else operator.index(times)

    def __next__(self) -> Any:
        if self._left is not None:
            if self._left <= 0:
                raise StopIteration
            self._left -= 1
        return self._item


def _on_iterator(native: Any) -> Callable[[Function], Function]:
    """For a generator function whose first argument must be turned into an iterator at once."""
    return lambda run: _generated(native)(
        lambda iterable, *args, **kwargs: run(iter(iterable), *args, **kwargs)
    )


@_on_iterator(itertools.cycle)
def _cycle(source: Any) -> Any:
    seen = []
    for item in source:
        seen.append(item)
        yield item
    while seen:
        for item in seen:  # noqa: UP028 (closing must not reach the inner iterator)
            yield item


@_on_iterator(itertools.accumulate)
def _accumulate(source: Any, func: Any = None, *, initial: Any = None) -> Any:
    total = next(source, ABSENT) if initial is None else initial
    if total is not ABSENT:
        yield total
        for item in source:
            total = total + item if func is None else func(total, item)
            yield total


@_on_iterator(itertools.pairwise)
def _pairwise(source: Any) -> Any:
    last = next(source, ABSENT)
    for item in source if last is not ABSENT else ():
        yield last, item
        last = item


def _sliced(source: Any, start: int, stop: int | None, step: int) -> Any:
    position = 0
    while stop is None or position < max(start, stop):
        item = next(source, ABSENT)
        if item is ABSENT:
            return
        if position >= start and (position - start) % step == 0:
            yield item
        position += 1


@_generated(itertools.islice)
def _islice(source: Any, /, *bounds: Any) -> Any:
    for bound in bounds or (-1,):
        if bound is not None and (type(bound) is not int or bound < 0 or bounds[2:] == (0,)):
            return untraced(OPAQUE, itertools.islice, source, *bounds)
    part = slice(*bounds)
    return _sliced(iter(source), part.start or 0, part.stop, part.step or 1)


@_generated(itertools.takewhile)
def _takewhile(test: Function, source: Any, /) -> Any:
    def taken(items: Any) -> Any:
        for item in items:
            if not test(item):
                return
            yield item

    return taken(iter(source))


@_generated(itertools.dropwhile)
def _dropwhile(test: Function, source: Any, /) -> Any:
    dropping = True
    return (item for item in source if not (dropping := dropping and test(item)))


@_generated(itertools.zip_longest)
def _zip_longest(*sources: Any, fillvalue: Any = None) -> Any:
    def rows(live: list[Any]) -> Any:
        while True:
            row = []
            for position in range(len(live)):
                item = ABSENT if live[position] is None else next(live[position], ABSENT)
                if item is ABSENT:
                    live[position], item = None, fillvalue
                row.append(item)
            if not [source for source in live if source is not None]:
                return
            yield tuple(row)

    return rows([iter(source) for source in sources])


def _rows(pools: tuple[Any, ...], start: tuple[Any, ...]) -> Any:
    if not pools:
        yield start
    for item in pools[0] if pools else ():
        for row in _rows(pools[1:], (*start, item)):  # noqa: UP028
            yield row


@_generated(itertools.product)
def _product(*sources: Any, repeat: int = 1) -> Any:
    return _rows(tuple([tuple(source) for source in sources]) * repeat, ())


def _choices(pool: tuple[Any, ...], count: int, rest: Function) -> Any:
    if count == 0:
        yield ()
    for position, item in enumerate(pool if count else ()):
        for others in _choices(rest(pool, position), count - 1, rest):
            yield (item, *others)


def _register_choices(native: Any, rest: Function) -> None:
    @_generated(native)
    def choose(iterable: Any, r: Any = None) -> Any:
        pool = tuple(iterable)
        if r is None and native is itertools.permutations:
            r = len(pool)
        return (
            _choices(pool, r, rest)
            if type(r) is int and r >= 0
            else untraced(OPAQUE, native, pool, r)
        )


_register_choices(itertools.combinations, lambda pool, at: pool[at + 1 :])
_register_choices(itertools.combinations_with_replacement, lambda pool, at: pool[at:])
_register_choices(itertools.permutations, lambda pool, at: pool[:at] + pool[at + 1 :])
