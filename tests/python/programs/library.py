import bisect
import collections.abc
import contextvars
import copy
import dataclasses
import functools
import inspect
import os
import threading
import types
import typing
import weakref

import torch

from programs import breaks, outcome, step


@dataclasses.dataclass
class Settings:
    sizes: list
    dtype: torch.dtype = torch.float16
    parent: object = None


class Watched:
    log = None

    def __getattribute__(self, name):
        if Watched.log is not None:
            Watched.log.append(name)
        return super().__getattribute__(name)


class OwnCopy:
    def __init__(self, part):
        self.part = part

    def __deepcopy__(self, memo):
        memo[id(self)] = twin = OwnCopy(None)
        twin.part = copy.deepcopy(self.part, memo)
        return twin


class Slotted:
    __slots__ = ("__dict__", "part")


SHARED = [1.5]
SETTINGS = Settings([SHARED, SHARED, (SHARED, 2), (3, "flat"), {4, 5}, {"key": None}])
SETTINGS.parent = SETTINGS


def deep_copies(x):
    twin = copy.deepcopy(SETTINGS)
    step()
    first, second, pair, flat, *others = twin.sizes
    first.append(x + 1)
    same = first is second, pair[0] is first, flat is SETTINGS.sizes[3], twin.parent is twin
    return same, first, SHARED, others, twin.dtype


def deep_copies_of_new_objects(x):
    cycle = []
    cycle.append((cycle, Settings([len(x)])))
    pair = copy.deepcopy(cycle[0])
    return pair[0][0] is pair, pair[0] is cycle, pair[1] == cycle[0][1], pair[1] is cycle[0][1]


def shallow_copies(x):
    twin = copy.copy(SETTINGS)
    twin.dtype = x.dtype
    return twin.sizes is SETTINGS.sizes, twin.dtype, SETTINGS.dtype, copy.copy([x])[0] is x


def what_copying_looks_up(x):
    watched = Watched()
    watched.part = [1]
    Watched.log = log = []
    copy.deepcopy(watched), copy.copy(watched)
    Watched.log = None
    return log


@breaks
def copies_with_hooks(x):
    part, slotted = [1], Slotted()
    slotted.part = slotted.other = part
    whole = [part, OwnCopy(part), x, x, slotted, part]
    whole[1].part = whole
    twin = copy.deepcopy(whole)
    same = twin[0] is twin[5], twin[1].part is twin, twin[2] is twin[3], twin[4].part is twin[0]
    return same, twin[0] is part, twin[2], copy.deepcopy([part], {id(part): "given"})


def _sample(a: int, /, b, c=2.0, *rest, d, e: str = "e", **others) -> None:
    pass


@functools.wraps(_sample)
def _wrapper(*args, **kwargs):
    pass


def signatures(x):
    found = []
    for subject in (_wrapper, torch.nn.Identity.forward, types.MethodType(_sample, SETTINGS)):
        parameters = inspect.signature(subject).parameters
        step()
        found += [(p.name, p.kind.name, p.default, p.annotation) for p in parameters.values()]
        found += [len(parameters), "d" in parameters, parameters.get("z"), list(parameters)]
    bound = inspect.signature(_sample).bind(x, 1, d=3)
    bound.apply_defaults()
    return found, bound.arguments


class Counted:
    count = 0


def mapping_proxies(x):
    entries = {"a": x}
    proxy, of_class = types.MappingProxyType(entries), Counted.__dict__
    step()
    entries["b"] = 2
    counts = [of_class["count"]]
    Counted.count = 1
    counts.append(of_class["count"])
    Counted.count = 0
    return dict(proxy), len(proxy), outcome(lambda: proxy["c"]), counts


def type_forms(x):
    forms = [int, None, typing.Optional["Later"], typing.Literal["a", 1], int | None]  # noqa: F821
    return [(typing.get_origin(form), typing.get_args(form)) for form in forms]


def environment(x):
    return os.environ.get("PATH"), os.getenv("NO_SUCH_VARIABLE", "0"), "PATH" in os.environ


LEVEL = contextvars.ContextVar("level")


@breaks
def context_variables(x):
    before = LEVEL.get([x]), outcome(LEVEL.get)[0]
    token = LEVEL.set(bisect.bisect([1, 3], len(x)))
    inside = LEVEL.get(), LEVEL.get(None)
    LEVEL.reset(token)
    return before, inside, LEVEL.get(0)


LOCK, NESTING_LOCK = threading.Lock(), threading.RLock()


def locks(x):
    with LOCK, NESTING_LOCK, NESTING_LOCK:
        step()
        y, again = x + 1, LOCK.acquire(blocking=False)
    return y, again, outcome(LOCK.release)


def weak_references(x):
    return weakref.ref(SETTINGS)() is SETTINGS, weakref.ref(x)() is x


@breaks
def a_weak_reference_dies_on_time(x):
    holder = [Counted()]
    reference = weakref.ref(holder[0])
    alive = reference() is not None
    holder.clear()
    return alive, reference()


class Pair(collections.abc.Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return (3, 4)[index]


def an_abandoned_sequence(x):
    return x + next(iter(Pair())), list(Pair())
