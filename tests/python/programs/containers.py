import collections
import itertools

from programs import breaks, outcome, step


def lists(x):
    items = [x, 1]
    alias = items
    items += [2, 3]
    step()
    items.insert(0, items.pop())
    items[1:2] = (n * 2 for n in range(2))
    items.extend(items[-2:])
    del items[0]
    step()
    items.remove(2)
    items.reverse()
    errors = outcome(lambda: items[99]), outcome([].pop)
    return alias, items * 2 + [x], items.index(1), items.count(2), 2 in items, errors, items[::2]


def tuples(x):
    pair = (x, 1) + (2,) * 2
    empty = ()
    assert tuple([]) is empty
    step()
    return (
        pair[1:],
        pair == pair,
        (1, 2) < (1, 3),
        [x] == [x],
        x in [x],
        x.shape[:1] + (3,),
        len(pair),
    )


def dicts(x):
    table = dict([("a", x)], b=2) | {1: "int", (1, "k"): "tuple"}
    table[1.0] = "float"
    step()
    table.setdefault("c", []).append(table.pop("b"))
    table.update({"a": -x}, d=4)
    del table["d"]
    step()
    for key, value in table.items():
        table[key] = [value]
    views = list(table), list(table.values()), len(table.keys()), "a" in table.keys()
    return (
        table.copy(),
        table.get("z", 0),
        table.popitem(),
        views,
        outcome(lambda: table["z"]),
        dict.fromkeys("ab"),
    )


def tensors_and_objects_as_keys(x):
    y, marker = x + 1, object()
    state = {x: 1, y: 2, marker: 3, int: 4}
    seen = {x, y}
    step()
    return state[x], state[y], state[marker], state[type(1)], y in seen, x + 1 in seen, len(seen)


def sets(x):
    numbers = {8, 0, 16, 3}
    numbers.add(24)
    step()
    numbers.discard(0)
    numbers |= {32}
    return (
        list(numbers),
        sorted(numbers & {3, 8}),
        numbers >= {3},
        3 in numbers,
        frozenset([1]),
        set("aa"),
    )


def special_dicts(x):
    groups = collections.defaultdict(list)
    ordered = collections.OrderedDict(a=x, b=2, c=3)
    for word in ("ax", "by", "az"):
        step()
        groups[word[0]].append(word)
    ordered.move_to_end("a")
    ordered.popitem(last=False)
    step()
    ordered.pop("c")
    ordered["d"] = 4
    return groups, ordered, list(ordered.items()), collections.Counter("abca")


def deques(x):
    recent = collections.deque([0], maxlen=3)
    for n in range(4):
        step()
        recent.append(x * n)
    recent.rotate(1)
    return recent.popleft(), list(recent), recent[-1], len(recent), recent.maxlen, bool(recent)


class Stack(list):
    def top(self):
        return self[-1]


class Settings(dict):
    def __missing__(self, key):
        return key * 2

    def __setitem__(self, key, value):
        super().__setitem__(key.lower(), value)


def subclasses(x):
    stack, settings = Stack([1, x]), Settings(A=1)
    stack.note = "kept"
    step()
    stack.append(3)
    settings["B"] = x
    return stack, stack.top(), stack.note, settings, settings["zz"]


def aggregates(x):
    words = ["pear", "fig", "apple"]
    step()
    ordered = sorted(words, key=lambda w: step() or len(w), reverse=True)
    words.sort()
    return (
        ordered,
        words,
        sorted({"b": x, "a": -x}.items()),
        max(words, key=len),
        min(3, 1, 2),
        max([], default=0),
        sum([x, x], 1),
        any(w == "fig" for w in words),
        all(len(w) > 3 for w in words),
        sum(([w] for w in words), []),
    )


def lazy_builtins(x):
    log = []
    doubled = map(lambda v: log.append(v) or v * 2, [1, 2, 3])
    first = next(doubled), list(log)
    step()
    rows = []
    for i, (a, b) in enumerate(zip(doubled, reversed([x, -x])), start=5):
        step()
        rows.append(a * b + i)
    uneven = outcome(list, zip([1], [1, 2], strict=True))
    return (
        first,
        rows,
        list(filter(None, [0, 1])),
        uneven,
        isinstance(doubled, map),
        type(doubled) is map,
    )


def iterators_are_shared(x):
    source, table = iter([1, 2, 3, 4]), iter({"a": 1, "b": 2, "c": 3}.items())
    first = next(source), next(table)
    step()
    pairs = list(zip(source, source))
    return first, pairs, next(source, "end"), next(table), list(table), outcome(next, source)


def list_changes_during_a_loop(x):
    items = [1, 2, 3]
    for item in items:
        step()
        if item < 3:
            items.append(item + 10)
        if item == 3:
            items.pop()
    return items


@breaks
def dict_changes_during_a_loop(x):
    def grow():
        table = {1: 1, 2: 2}
        for key in table:
            step()
            table[key + 10] = 0

    return outcome(grow)


def iteration_tools(x):
    it = itertools
    step()
    counter = it.count(10, 5)
    next(counter)
    return [
        list(each)
        for each in (
            it.chain([x], "a"),
            it.chain.from_iterable([[1], [2]]),
            it.islice(counter, 1, 6, 2),
            it.product("ab", repeat=2),
            it.accumulate([x, x, x]),
            it.zip_longest([1, 2], [3], fillvalue=0),
            it.pairwise(range(3)),
            it.combinations(range(4), 2),
            it.permutations("abc", 2),
            it.starmap(pow, [(2, 3)]),
            it.takewhile(lambda v: v < 2, it.cycle(range(3))),
            it.dropwhile(lambda v: v < 2, [1, 2, 1]),
            it.repeat(x, 2),
            it.compress("ab", [0, 1]),
        )
    ], next(counter)
