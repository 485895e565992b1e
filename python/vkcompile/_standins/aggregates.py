"""Functions that consume an iterable: `sum`, `max`, `sorted` and the like."""

import _collections  # type: ignore[import-not-found]
import functools
import math
import operator
from typing import Any

from vkcompile._standins.intrinsics import ABSENT, OPAQUE, RAISES, is_plain, untraced
from vkcompile._standins.registry import Function, pure, replaces


@replaces(any)
def _any(items: Any, /) -> bool:
    for item in items:
        if item:
            return True
    return False


@replaces(all)
def _all(items: Any, /) -> bool:
    for item in items:
        if not item:
            return False
    return True


def _is_number(value: object) -> bool:
    return type(value) is float or type(value) is int or type(value) is bool


@replaces(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    # The native `sum` compensates for rounding, so it gets the numbers that come first.
    rest = iter(items)
    numbers: list[Any] = []
    if isinstance(start, (str, bytes, bytearray)):
        untraced(RAISES, sum, (), start)
    if _is_number(start):
        for item in rest:
            if not _is_number(item):
                start = sum(numbers, start) + item
                break
            numbers.append(item)
        else:
            return sum(numbers, start)
    for item in rest:
        start = start + item
    return start


@replaces(math.prod)
def _product(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _register_on_listed(native: Function) -> None:
    @replaces(native)
    def apply(items: Any, /) -> Any:
        listed = list(items)
        return (
            native(listed)
            if is_plain(listed) and _all(map(_is_flat, listed))
            else untraced(OPAQUE, native, listed)
        )


def _is_flat(value: object) -> bool:
    return not isinstance(value, (list, dict, set))


_register_on_listed(math.fsum)
_register_on_listed(frozenset)


def _register_extreme(native: Any, beats: Function) -> None:
    @replaces(native)
    def choose(first: Any, /, *others: Any, key: Any = None, default: Any = ABSENT) -> Any:
        if others and default is not ABSENT:
            untraced(RAISES, native, first, *others, default=default)
        items = iter((first, *others) if others else first)
        best = best_rank = ABSENT
        if key is None:
            # Comparing on each run, rather than guarding each comparison, keeps one segment.
            numbers: list[Any] = []
            for item in items:
                if not _is_number(item):
                    best = native(numbers) if numbers else item
                    if numbers and beats(item, best):
                        best = item
                    break
                numbers.append(item)
            else:
                if numbers:
                    return native(numbers)
                items = iter(())
            best_rank = best
        for item in items:
            rank = item if key is None else key(item)
            if best is ABSENT or beats(rank, best_rank):
                best, best_rank = item, rank
        if best is not ABSENT:
            return best
        return native(()) if default is ABSENT else default


_register_extreme(max, operator.gt)
_register_extreme(min, operator.lt)


@pure
def _sorted_positions(ranks: list[Any], reverse: Any) -> tuple[int, ...]:
    return tuple(sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse))


_sorted_positions.__qualname__ = "sorted"  # the name that a report gives it


def _deciding_parts(ranks: list[Any]) -> list[Any]:
    """Tuples whose first items all differ, such as a dict's pairs, are ordered by those alone."""
    for rank in ranks:
        if type(rank) is not tuple or not rank or type(rank[0]) not in (int, str):
            return ranks
    firsts = [rank[0] for rank in ranks]
    return firsts if len(set(firsts)) == len(firsts) else ranks


@replaces(sorted)
def _sorted(iterable: Any, /, *, key: Any = None, reverse: Any = False) -> list[Any]:
    items = list(iterable)
    ranks = items if key is None else [key(item) for item in items]
    if not is_plain(ranks):
        ranks = _deciding_parts(ranks)
    return [items[position] for position in _sorted_positions(ranks, reverse)]


@replaces(list.sort)
def _sort(self: list[Any], *, key: Any = None, reverse: Any = False) -> None:
    items = list.copy(self)
    list.clear(self)  # a key function finds the list empty
    try:
        items = sorted(items, key=key, reverse=reverse)
        was_modified = list.__len__(self) > 0
    finally:
        list.__setitem__(self, slice(None), items)
    if was_modified:
        raise ValueError("list modified during sort")


@replaces(functools.reduce)
def _reduce(function: Function, items: Any, initial: Any = ABSENT, /) -> Any:
    total = initial
    for item in items:
        total = item if total is ABSENT else function(total, item)
    if total is ABSENT:
        raise TypeError("reduce() of empty iterable with no initial value")
    return total


@replaces(_collections._count_elements)
def _count_elements(counts: Any, items: Any) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1
