"""Random programs do what they do in plain Python, while the state around them changes.

VKCOMPILE_FUZZ=N runs N times as many.
"""

import collections
import collections.abc
import gc
import itertools
import os
import random
import sys
import warnings

import pytest
import torch
import vkcompile
from oracle import observed, report
from random_programs import GLOBALS, KINDS, LOCALS, PRELUDE, write_program
from vkcompile import _engine

PROGRAMS = 120 * int(os.environ.get("VKCOMPILE_FUZZ", "1"))
BATCHES = 4
CALLS = 6
POOL_SIZE = 3
PRELUDE_CODE = compile(PRELUDE, "<prelude>", "exec")


class World:
    """A program's surroundings: a few objects of each kind, and the places that refer to them."""

    def __init__(self, code, seed, caught):
        self.seed, self.random = seed, random.Random(seed)
        self.names = {
            "__name__": "program",
            "KINDS": KINDS,
            "log": [],
            "table": {},
            "caught": caught,
        }
        exec(PRELUDE_CODE, self.names)
        exec(code, self.names)
        self.arguments = {}
        self.renew()

    def renew(self):
        """Equal objects in the same places as at first, so that the old guards nearly hold."""
        fixed, names = random.Random(self.seed), self.names
        numbers = [[fixed.randrange(9) for _ in range(3)] for _ in range(POOL_SIZE)]
        if fixed.random() < 0.5:
            numbers = [list(numbers[0]) for _ in numbers]
        mapping = fixed.choice([dict, dict, collections.OrderedDict])
        dicts = [mapping({"a": a, "b": b, 1: c}) for a, b, c in numbers]
        boxes = [names[fixed.choice(["Box", "Box", "Slotted"])]() for _ in numbers]
        sources = [*numbers, dicts[0].values(), range(5), (4, 5, 6)]
        self.pools = {
            "int": [0, 1, 2, 5],
            "float": [0.0, -0.0, 1.5],
            "str": ["a", "b", ""],
            "tuple": [tuple(items) for items in numbers],
            "list": numbers,
            "rows": [fixed.choices(numbers, k=2) for _ in numbers],
            "dict": dicts,
            "set": [set(items) for items in numbers],
            "deque": [collections.deque(items, 4) for items in numbers],
            "box": boxes,
            "iter": [iter(fixed.choice(sources)) for _ in numbers],
            "gen": [names["echo"](items[0]) for items in numbers],
            "func": [abs, boxes[0].bump, lambda value: value + len(numbers[0])],
            "tensor": [torch.tensor([*items, -1.0]).view(2, 2) for items in numbers],
        }
        self.pools["tensor"].append(self.pools["tensor"][0].t())
        self.places = [(self.arguments.__setitem__, name, name[:-1]) for name in LOCALS]
        self.places += [(names.__setitem__, *pair) for pair in zip(GLOBALS, KINDS, strict=True)]
        for store in (names["table"].__setitem__, *[box.__setattr__ for box in boxes]):
            self.places += [(store, kind, kind) for kind in KINDS]
        for store, name, kind in self.places:
            store(name, fixed.choice(self.pools[kind]))
        names["log"].clear()

    def change(self):
        if self.random.random() < 0.6:
            self.renew()
        for store, name, kind in self.random.sample(self.places, self.random.choice([0, 8, 50])):
            store(name, self.random.choice(self.pools[kind]))
        pick = {kind: self.random.choice(pool) for kind, pool in self.pools.items()}
        number = self.random.randrange(9)
        changes = [
            lambda: pick["list"].append(number),
            lambda: pick["list"].reverse(),
            lambda: pick["dict"].update(a=number),
            lambda: pick["dict"].pop("b", None),
            lambda: pick["set"].add(number),
            lambda: pick["deque"].append(number),
            lambda: pick["tensor"].add_(1),
            lambda: setattr(pick["box"], "extra", number),
            lambda: setattr(self.names["Box"], "shared", number),
            lambda: outcome(next, pick["iter"]),
            lambda: outcome(next, pick["gen"]),
        ]
        for change in self.random.sample(changes, self.random.randrange(3)):
            change()

    def describe(self, result, drain):
        """All that can be reached, with which objects are one. Reading an iterator uses it up."""
        seen = {}

        def walk(value):
            if isinstance(value, tuple):
                return [walk(item) for item in value]
            if isinstance(value, int | float | str | type | None):
                return repr(value)
            if callable(value):
                return getattr(value, "__name__", None)
            if id(value) in seen:
                return "same as", seen[id(value)][0]
            seen[id(value)] = len(seen), value
            if isinstance(value, torch.Tensor):
                return observed(value)
            if isinstance(value, collections.abc.Iterator):
                parts = outcome(list, itertools.islice(value, 5)) if drain else ()
            elif isinstance(value, self.names["Box"]):
                parts = vars(value), value.int, value.list, value.iter, value.shared
            else:
                parts = value.items() if isinstance(value, dict) else value
            return value.__class__.__name__, walk(tuple(parts))

        roots = {"log": self.names["log"], "result": result, **self.arguments, **self.pools}
        roots |= {name: self.names[name] for name in ("table", *GLOBALS)}
        described = {name: walk(value) for name, value in roots.items()}
        described["printed"] = self.names["out"].getvalue()
        described["warned"] = [(str(each.message), each.lineno) for each in self.names["caught"]]
        seen.clear()  # `walk` is in a cycle, which would keep generators open
        return described


def outcome(function, *arguments):
    try:
        return "returned", function(*arguments)
    except Exception as error:
        return "raised", repr(error), repr(error.__context__)


def history(code, seed, prepare):
    states = []
    with warnings.catch_warnings(record=True, action="default") as caught:
        world = World(code, seed, caught)
        main = prepare(world.names["main"])
        for call in range(CALLS):
            result = outcome(main, *[world.arguments[name] for name in LOCALS])
            states.append(world.describe(result, call == CALLS - 1 or world.random.random() < 0.3))
            world.change()
    return states


def find_difference(source, seed):
    code = compile(source, "<program>", "exec")
    backend = "cpu" if seed % 5 == 0 else "eager"
    vkcompile.reset()
    # A collection would close abandoned generators at a different moment in each run.
    gc.disable()
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    _engine.set_stress_interval(random.Random(seed).choice([-1] * 6 + [5, 37, 150]))
    try:
        expected = history(code, seed, lambda main: main)
        actual = history(code, seed, lambda main: vkcompile.compile(main, backend=backend))
    finally:
        _engine.set_stress_interval(-1)
        gc.collect(0)
        sys.unraisablehook = hook
        gc.enable()
    engine_bug = f"VK{_engine.BREAK_KINDS['EngineBug']:04}"
    for entry in report()["breaks"]:
        if entry["id"] == engine_bug:
            return f"engine bug: {entry['reason']}"
    for call, (wanted, got) in enumerate(zip(expected, actual, strict=True)):
        for name in wanted:
            if wanted[name] != got[name]:
                return f"call {call}, {name}:\nexpected {wanted[name]}\n but got {got[name]}"
    return None


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_programs(batch):
    for seed in range(batch, PROGRAMS, BATCHES):
        source = write_program(seed)
        difference = find_difference(source, seed)
        assert difference is None, f"seed {seed}\n{source}\n{difference}"
