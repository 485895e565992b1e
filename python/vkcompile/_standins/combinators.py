"""The iterators of `itertools`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import Any

from vkcompile._standins.intrinsics import ABSENT, OPAQUE, untraced
from vkcompile._standins.iterators import ImitatedIterator
from vkcompile._standins.lazy import Relay, imitating
from vkcompile._standins.registry import Function, replaces


def _generated(native: Any) -> Callable[..., Function]:
    """Registers a function that checks the arguments of `native` and returns a generator.

    An exception ends a generator, so this suits only the iterators that one ends too.
    """

    def register(start: Function) -> Function:
        @imitating
        class Generated(Relay, of=native):
            __slots__ = ()

            def __init__(self, /, *args: Any, **kwargs: Any) -> None:
                self._source = start(*args, **kwargs)

        return start

    return register


@imitating
class _Chain(ImitatedIterator, of=itertools.chain):
    __slots__ = ("_current", "_sources")

    def __init__(self, *sources: Any) -> None:
        self._sources: Any = iter(sources)
        self._current: Any = None

    def __next__(self) -> Any:
        while self._sources is not None:
            if self._current is None:
                sources, self._sources = self._sources, None  # an error here ends the chain
                source = next(sources, ABSENT)
                if source is ABSENT:
                    break
                self._current, self._sources = iter(source), sources
            item = next(self._current, ABSENT)
            if item is not ABSENT:
                return item
            self._current = None
        raise StopIteration


@replaces(vars(itertools.chain)["from_iterable"])
def _chain_from(kind: type, sources: Any, /) -> Any:
    chain = _Chain()
    chain._sources = iter(sources)
    return chain


@imitating
class _StarMap(ImitatedIterator, of=itertools.starmap):
    __slots__ = ("_function", "_source")

    def __init__(self, function: Function, source: Any, /) -> None:
        self._function, self._source = function, iter(source)

    def __next__(self) -> Any:
        return self._function(*tuple(next(self._source)))


@imitating
class _FilterFalse(ImitatedIterator, of=itertools.filterfalse):
    __slots__ = ("_source", "_test")

    def __init__(self, test: Function | None, source: Any, /) -> None:
        self._test, self._source = bool if test is None else test, iter(source)

    def __next__(self) -> Any:
        while True:
            item = next(self._source)
            if not self._test(item):
                return item


@imitating
class _Compress(ImitatedIterator, of=itertools.compress):
    __slots__ = ("_data", "_selectors")

    def __init__(self, data: Any, selectors: Any) -> None:
        self._data, self._selectors = iter(data), iter(selectors)

    def __next__(self) -> Any:
        while True:
            item = next(self._data)
            if next(self._selectors):
                return item


@imitating
class _TakeWhile(ImitatedIterator, of=itertools.takewhile):
    __slots__ = ("_source", "_taking", "_test")

    def __init__(self, test: Function, source: Any, /) -> None:
        self._test, self._source, self._taking = test, iter(source), True

    def __next__(self) -> Any:
        if self._taking:
            item = next(self._source)
            if self._test(item):
                return item
            self._taking = False
        raise StopIteration


@imitating
class _DropWhile(ImitatedIterator, of=itertools.dropwhile):
    __slots__ = ("_dropping", "_source", "_test")

    def __init__(self, test: Function, source: Any, /) -> None:
        self._test, self._source, self._dropping = test, iter(source), True

    def __next__(self) -> Any:
        while True:
            item = next(self._source)
            if not (self._dropping and self._test(item)):
                self._dropping = False
                return item


@imitating
class _Accumulate(ImitatedIterator, of=itertools.accumulate):
    __slots__ = ("_function", "_initial", "_source", "_total")

    def __init__(self, iterable: Any, func: Any = None, *, initial: Any = None) -> None:
        self._source, self._function = iter(iterable), operator.add if func is None else func
        self._initial, self._total = initial, ABSENT

    def __next__(self) -> Any:
        if self._initial is not None:
            self._total, self._initial = self._initial, None
        else:
            item = next(self._source)
            self._total = item if self._total is ABSENT else self._function(self._total, item)
        return self._total


@imitating
class _Cycle(ImitatedIterator, of=itertools.cycle):
    __slots__ = ("_position", "_seen", "_source")

    def __init__(self, source: Any, /) -> None:
        self._source: Any = iter(source)
        self._seen: list[Any] = []
        self._position = -1

    def __next__(self) -> Any:
        if self._source is not None:
            item = next(self._source, ABSENT)
            if item is not ABSENT:
                self._seen.append(item)
                return item
            self._source = None
        if not self._seen:
            raise StopIteration
        self._position = (self._position + 1) % len(self._seen)
        return self._seen[self._position]


@imitating
class _Count(ImitatedIterator, of=itertools.count):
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


@imitating
class _Repeat(ImitatedIterator, of=itertools.repeat):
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


def _pairs(source: Any) -> Any:
    last = next(source, ABSENT)
    for item in source if last is not ABSENT else ():
        yield last, item
        last = item


_generated(itertools.pairwise)(lambda source, /: _pairs(iter(source)))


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
