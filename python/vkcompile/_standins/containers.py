"""The methods of built-in containers that compare elements or iterate their arguments."""

import operator
from collections import OrderedDict, defaultdict, deque
from typing import Any

from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    RAISES,
    assemble,
    derives,
    exact_type,
    is_plain,
    parts_of,
    special,
    tuple_of_type,
    untraced,
)
from vkcompile._standins.operators import is_among
from vkcompile._standins.registry import Function, replaces


def _listed(items: Any) -> list[Any]:
    return [item for item in items]  # `list` would come back here


@replaces(list)
def _list(items: Any, /) -> list[Any]:
    return _listed(items)


@replaces(tuple)
def _tuple(items: Any, /) -> tuple[Any, ...]:
    return tuple(_listed(items))


@replaces(tuple.__new__)
def _new_tuple(kind: type, items: Any = (), /) -> Any:
    return tuple(items) if kind is tuple else tuple_of_type(kind, tuple(items))


@replaces(tuple.__mul__, tuple.__rmul__)
def _repeat_tuple(self: tuple[Any, ...], count: Any) -> tuple[Any, ...]:
    return tuple(_listed(tuple.__iter__(self)) * count)


@replaces(list.extend)
def _extend(self: list[Any], items: Any) -> None:
    for item in items:
        list.append(self, item)


@replaces(list.__setitem__)
def _assign_slice(self: list[Any], index: Any, items: Any) -> None:
    if type(index) is slice and type(items) is not list and is_plain(index):
        list.__setitem__(self, index, _listed(items))
    else:
        untraced(OPAQUE, list.__setitem__, self, index, items)


@replaces(list.__iadd__)
def _add_in_place(self: list[Any], items: Any) -> list[Any]:
    list.extend(self, items)
    return self


@replaces(list.__init__)
def _initialize_list(self: list[Any], items: Any = (), /) -> None:
    list.clear(self)
    list.extend(self, items)


@replaces(deque.extend)
def _extend_deque(self: deque[Any], items: Any) -> None:
    for item in items:
        deque.append(self, item)


@replaces(deque.__init__)
def _initialize_deque(self: deque[Any], iterable: Any = (), maxlen: Any = None) -> None:
    if maxlen is None or type(maxlen) is int:
        deque.clear(self)
        deque.__init__(self, _listed(iterable), maxlen)
    else:
        untraced(OPAQUE, deque.__init__, self, iterable, maxlen)


@replaces(set.update)
def _update_set(self: set[Any], *others: Any) -> None:
    for other in others:
        if exact_type(other) is dict or derives(exact_type(other), set) or type(other) is frozenset:
            set.update(self, other)
        else:
            for item in other:
                set.add(self, item)


@replaces(set.__init__)
def _initialize_set(self: set[Any], items: Any = (), /) -> None:
    set.clear(self)
    set.update(self, items)


@replaces(set.__ior__)
def _unite_in_place(self: set[Any], other: Any) -> Any:
    if not isinstance(other, (set, frozenset)):
        return NotImplemented
    set.update(self, other)
    return self


def replay_set(*history: Any) -> set[Any]:
    """A set made by these methods and arguments, so that it has the order of one that was."""
    result: set[Any] = set()
    for method, args in zip(history[::2], history[1::2], strict=True):
        method(result, *args)
    return result


def _position(self: Any, item: object, start: int, stop: int) -> int | None:
    for position in range(len(self))[start:stop]:
        if self[position] is item or self[position] == item:
            return position
    return None


def _register_sequence(kind: Any) -> None:
    replaces(kind.__contains__)(lambda self, item: is_among(item, kind.__iter__(self)))

    @replaces(kind.count)
    def count(self: Any, item: object) -> int:
        return len([other for other in kind.__iter__(self) if other is item or other == item])

    @replaces(kind.index)
    def index(self: Any, item: object, start: int = 0, stop: int = 2**62) -> Any:
        position = _position(_listed(kind.__iter__(self)), item, start, stop)
        return untraced(RAISES, kind.index, kind(), item) if position is None else position

    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        _register_sequence_comparison(kind, name)


def _register_sequence_comparison(kind: Any, name: str) -> None:
    compare, is_equality = getattr(operator, name), name in ("eq", "ne")
    stops_on_length = is_equality and kind is not tuple

    @replaces(getattr(kind, f"__{name}__"))
    def compare_sequences(self: Any, other: Any) -> Any:
        if not derives(exact_type(other), kind):
            return NotImplemented
        if not (stops_on_length and kind.__len__(self) != kind.__len__(other)):
            for mine, theirs in zip(kind.__iter__(self), kind.__iter__(other), strict=False):
                if mine is not theirs and not mine == theirs:  # `!=` is another method
                    return name == "ne" if is_equality else compare(mine, theirs)
        return compare(kind.__len__(self), kind.__len__(other))


for _kind in (list, tuple, deque):
    _register_sequence(_kind)


@replaces(list.remove)
def _remove(self: list[Any], item: object) -> None:
    position = _position(_listed(list.__iter__(self)), item, 0, list.__len__(self))
    if position is None:
        raise ValueError("list.remove(x): x not in list")
    list.__delitem__(self, position)


def _copy_entries(
    store: Function, target: Any, sources: tuple[Any, ...], named: dict[str, Any]
) -> None:
    if len(sources) > 1:
        untraced(RAISES, dict, *sources)
    for source in (*sources, named):
        if special(source, "__iter__") is dict.__iter__:
            for key, value in dict.items(source):
                store(target, key, value)
        elif hasattr(source, "keys"):
            for key in _listed(source.keys()):
                store(target, key, source[key])
        else:
            for pair in source:
                if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                    [pair] = untraced(OPAQUE, dict, [pair]).items()
                store(target, pair[0], pair[1])


@replaces(dict.update, dict.__init__)
def _update(self: dict[Any, Any], /, *sources: Any, **named: Any) -> None:
    _copy_entries(dict.__setitem__, self, sources, named)


@replaces(OrderedDict.update, OrderedDict.__init__)
def _update_ordered(self: OrderedDict[Any, Any], /, *sources: Any, **named: Any) -> None:
    _copy_entries(operator.setitem, self, sources, named)


@replaces(dict.copy)
def _copy(self: dict[Any, Any]) -> dict[Any, Any]:
    return {**self}


@replaces(OrderedDict.copy)
def _copy_ordered(self: OrderedDict[Any, Any]) -> Any:
    return type(self)(self)


@replaces(dict.__or__)
def _unite(self: dict[Any, Any], other: Any) -> Any:
    return {**self, **other} if isinstance(other, dict) else NotImplemented


@replaces(dict.__ior__)
def _update_in_place(self: dict[Any, Any], other: Any) -> dict[Any, Any]:
    dict.update(self, other)
    return self


@replaces(vars(dict)["fromkeys"], vars(OrderedDict)["fromkeys"])
def _from_keys(kind: Any, keys: Any, value: Any = None) -> Any:
    result = kind()
    for key in keys:
        result[key] = value
    return result


@replaces(dict.setdefault)
def _set_default(self: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    if not dict.__contains__(self, key):
        dict.__setitem__(self, key, default)
    return dict.get(self, key)


@replaces(OrderedDict.setdefault)
def _set_default_ordered(self: OrderedDict[Any, Any], key: Any, default: Any = None) -> Any:
    if key in self:
        return self[key]
    self[key] = default
    return default


def _register_pop(kind: Any) -> None:
    @replaces(kind.pop)
    def pop(self: dict[Any, Any], key: Any, default: Any = ABSENT) -> Any:
        value = dict.get(self, key, ABSENT)
        if value is not ABSENT:
            kind.__delitem__(self, key)
            return value
        if default is ABSENT:
            raise KeyError(key)
        return default


_register_pop(dict)
_register_pop(OrderedDict)


@replaces(OrderedDict.popitem)
def _pop_item(self: OrderedDict[Any, Any], last: Any = True) -> Any:
    return OrderedDict.popitem(self, bool(last))


@replaces(OrderedDict.move_to_end)
def _move_to_end(self: OrderedDict[Any, Any], key: Any, last: Any = True) -> None:
    OrderedDict.move_to_end(self, key, bool(last))


@replaces(dict.__eq__)
def _dicts_equal(self: dict[Any, Any], other: Any) -> Any:
    if not isinstance(other, dict):
        return NotImplemented
    if dict.__len__(self) != dict.__len__(other):
        return False
    for key, mine in dict.items(self):
        theirs = dict.get(other, key, ABSENT)
        if theirs is ABSENT or not (mine is theirs or mine == theirs):
            return False
    return True


@replaces(dict.__ne__)
def _dicts_differ(self: dict[Any, Any], other: Any) -> Any:
    return not _dicts_equal(self, other) if isinstance(other, dict) else NotImplemented


@replaces(defaultdict.__init__)
def _initialize_default_dict(
    self: Any, factory: Any = None, /, *sources: Any, **named: Any
) -> None:
    if factory is not None and not callable(factory):
        raise TypeError("first argument must be callable or None")
    self.default_factory = factory
    dict.update(self, *sources, **named)


@replaces(defaultdict.__missing__)
def _fill_missing(self: defaultdict[Any, Any], key: Any) -> Any:
    if self.default_factory is None:
        raise KeyError(key)
    self[key] = value = self.default_factory()
    return value


def _register_view(method: Any) -> None:
    kind = type(method(method.__objclass__()))
    replaces(method)(lambda self: assemble(kind, method, (self,)))


for _owner in (dict, OrderedDict):
    for _method in (_owner.keys, _owner.values, _owner.items):
        _register_view(_method)

_KEYS, _VALUES, _ITEMS = (type(getattr({}, view)()) for view in ("keys", "values", "items"))


@replaces(_KEYS.__len__, _VALUES.__len__, _ITEMS.__len__)
def _view_length(view: Any) -> int:
    return dict.__len__(parts_of(view)[0])


@replaces(_KEYS.__contains__)
def _view_contains(view: Any, key: Any) -> bool:
    return dict.__contains__(parts_of(view)[0], key)
