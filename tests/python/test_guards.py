"""A compiled function follows every change to the state that it reads.

Each scenario is given `compile`, and must return the same with it as with the identity.
"""

import abc
import collections
import enum
import functools
import gc
import itertools
import random
import sys
import types
import weakref

import pytest
import torch
import vkcompile
from oracle import observed, ramp
from torch import nn

SCALE = 2.0
SCENARIOS = []


def scenario(function):
    SCENARIOS.append(function)
    return function


def after_each(call, *changes):
    results = [call()]
    for change in changes:
        change()
        results += [call(), call()]
    return results


@scenario
def global_changes_value_and_type(compile):
    global SCALE
    fn = compile(lambda x: (1 / (x.abs() * SCALE), f"{SCALE}"))
    return [
        fn(ramp()) for SCALE in (2.0, 3.0, 3, True, 0.0, -0.0, float("nan"), torch.tensor(2.0), 2.0)
    ]


@scenario
def builtin_is_shadowed(compile):
    fn = compile(lambda x: x * abs(-3))
    return after_each(
        lambda: fn(ramp()), lambda: globals().update(abs=lambda v: 7), lambda: globals().pop("abs")
    )


@scenario
def function_is_changed_in_place(compile):
    factor = 2

    def helper(x, a=1, *, b=2):
        return x * a + b * factor

    def other(x, a=1, *, b=2):
        return x - a - b - factor

    fn = compile(lambda x: helper(x))
    return after_each(
        lambda: fn(ramp()),
        lambda: setattr(helper, "__defaults__", (5,)),
        lambda: helper.__kwdefaults__.update(b=9),
        lambda: setattr(helper.__closure__[0], "cell_contents", 0.5),
        lambda: setattr(helper, "__code__", other.__code__),
    )


@scenario
def classes_change(compile):
    class A:
        def f(self, x):
            return x + 1

    class Other:
        def f(self, x):
            return x * 7

    class B(A):
        def g(self, x):
            return super().f(x) * getattr(self, "k", 1), isinstance(self, A)

    b = B()
    fn = compile(lambda x: (b.f(x), b.g(x)))
    return after_each(
        lambda: fn(ramp()),
        lambda: setattr(A, "f", lambda self, x: x + 2),
        lambda: setattr(b, "k", 3),
        lambda: setattr(B, "k", property(lambda self: 4)),
        lambda: setattr(b, "f", torch.sin),
        lambda: delattr(b, "f"),
        lambda: setattr(B, "__bases__", (Other,)),
        lambda: setattr(B, "__getattribute__", lambda self, name: torch.cos),
    )


@scenario
def containers_change_order(compile):
    plain, ordered, tags = {"a": 1, "b": 2}, collections.OrderedDict(a=1, b=2), {1}

    def fn(x):
        for value in (*plain.values(), *ordered.values(), *tags):
            x = x * 2 + value
        return x, "c" in plain

    fn = compile(fn)
    return after_each(
        lambda: fn(ramp()),
        lambda: plain.update(a=plain.pop("a")),
        lambda: ordered.move_to_end("a"),
        lambda: plain.update(c=3),
        lambda: tags.add(5),
    )


@scenario
def objects_turn_out_to_be_one(compile):
    def fn(a, b):
        a.items.append(1)
        a.table["k"] = len(a.items)
        a.count += 1
        return len(b.items), b.table.get("k"), b.count, a is b

    def fresh():
        return types.SimpleNamespace(items=[], table={}, count=0)

    fn = compile(fn)
    one, sharing = fresh(), fresh()
    sharing.items = one.items
    return fn(fresh(), fresh()), fn(one, one), fn(one, sharing), fn(fresh(), fresh())


@scenario
def keys_turn_out_to_be_one(compile):
    fn = compile(lambda a, b: (len({a: 1, b: 2}), a is b))
    x = ramp()
    return fn(ramp(), ramp()), fn(x, x), fn(ramp(), x)


@scenario
def nested_list_changes_before_it_is_formatted(compile):
    def fn(outer, inner):
        inner.append(len(inner))
        return f"{outer}", outer == [[0]], max(outer) is inner

    fn = compile(fn)
    inner = []
    return fn([[5]], []), fn([inner], inner), fn([inner], inner)


@scenario
def iterators_are_advanced_for_real(compile):
    items, table = [1, 2, 3], {"a": 1, "b": 2, "c": 3}
    sources = iter(items), iter(table.items()), iter(range(9)), iter("abcd"), reversed(items)

    def fn():
        items.append(len(items))
        return [next(source, None) for source in sources]

    fn = compile(fn)
    return [fn() for _ in range(4)], [list(source) for source in sources]


@scenario
def finalizer_runs_when_a_reference_is_overwritten(compile):
    log = []

    class Noisy:
        def __del__(self):
            log.append("gone")

    def fn(owner):
        owner.part = None
        before = len(log)
        owner.parts.clear()
        return before, len(log)

    fn = compile(fn)
    return [
        fn(types.SimpleNamespace(part=kind(), parts=[kind()])) for kind in (object, Noisy, Noisy)
    ]


@scenario
def native_state_advances_on_every_call(compile):
    built = []

    @functools.lru_cache
    def table(size):
        built.append(size)
        return ramp(size) * len(built)

    def fn(x):
        order = list(range(len(x)))
        random.shuffle(order)
        return x[order] * random.random() + table(len(x)) + torch.rand(len(x))

    fn = compile(fn)
    random.seed(1)
    torch.manual_seed(1)
    return [fn(ramp(size)) for size in (4, 4, 5, 4)], built, random.random(), torch.rand(1)


@scenario
def module_changes_itself(compile):
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))
            self.calls = 0

        def forward(self, x):
            if self.calls == 0:
                self.finish = nn.Tanh()
            self.calls += 1
            self.total = self.total + x
            self.total *= 0.5
            return self.finish(self.total / self.calls)

    module = Running()
    fn = compile(module)
    shadow = lambda: vars(module).update(finish=nn.Identity())
    return after_each(lambda: fn(ramp()), shadow, lambda: vars(module).pop("finish")), module.total


@scenario
def module_is_reconfigured(compile):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
    fn = compile(model)
    handles = []
    with torch.no_grad():
        return after_each(
            lambda: fn(ramp(3, 4)),
            fn.eval,
            lambda: handles.append(model[0].register_forward_hook(lambda m, a, out: -out)),
            lambda: handles.append(
                nn.modules.module.register_module_forward_pre_hook(lambda m, a: a[0] * 2)
            ),
            lambda: [handle.remove() for handle in handles],
            lambda: model[0].weight.data.mul_(2),
            lambda: model.append(nn.ReLU()),
            lambda: setattr(model[0], "bias", None),
        ), list(fn.state_dict())


@scenario
def surrounding_modes_change(compile):
    weight = ramp(2, 2).requires_grad_()
    fn = compile(lambda x: (x @ weight + torch.ones(2), torch.is_grad_enabled()))
    results = []
    for mode in (
        torch.enable_grad(),
        torch.no_grad(),
        torch.autocast("cpu"),
        torch.inference_mode(),
        torch.device("cpu"),
    ):
        with mode:
            results.append(fn(ramp(2, 2)))
    return results, torch.func.vmap(lambda x: fn(x)[0])(ramp(3, 2, 2))


@scenario
def handled_exception_becomes_the_context(compile):
    def fn():
        raise KeyError

    fn, contexts = compile(fn), []
    for outer in (None, ValueError, None):
        try:
            try:
                raise outer or IndexError
            except ValueError:
                fn()
            except IndexError:
                pass
            fn()
        except KeyError as error:
            contexts.append(type(error.__context__))
    return contexts


@scenario
def effects_come_before_a_failing_index(compile):
    def fn(x, index, log):
        log.append("before")
        x.add_(1)
        try:
            return x[index] * 2
        finally:
            log.append("after")

    fn, x, log = compile(fn), ramp(), []
    for index in (1, 9, 2):
        try:
            log.append(fn(x, torch.tensor([index]), log))
        except IndexError as error:
            log.append(str(error))
    return x, log


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return repr(error)


@scenario
def iterators_outlive_changes_to_their_list(compile):
    def fn(old):
        new = [1, 2, 3]
        old.append(4)
        made = [iter(new), iter(old), reversed(new), reversed(old)]
        for source in made * 2:
            next(source)
        new.clear()
        del old[1:]
        return new, made, reversed([5, 6])

    old = [1, 2, 3]
    new, made, backwards = compile(fn)(old)
    new += range(10, 15)
    old += range(20, 25)
    return made, list(backwards), compile(lambda: enumerate(map(abs, reversed([7, 8]))))()


@scenario
def iterators_are_stored_around_changes_to_their_dict(compile):
    def fn(owner, table):
        owner.later = []
        owner.spent = iter(table)
        list(owner.spent)
        table["c"] = 3
        owner.later.append(iter(table))
        own = {"self": None, "other": 1}
        own["self"] = iter(own)
        return own

    owner = types.SimpleNamespace()
    own = compile(fn)(owner, {"a": 1, "b": 2})
    return list(owner.spent), list(owner.later[0]), list(own["self"])


@scenario
def dict_changes_under_an_iterator_kept_outside(compile):
    def fn(owner, table):
        first = next(owner.source)
        table["c"] = 3
        return first, attempt(next, owner.source)

    table = {"a": 1, "b": 2}
    return compile(fn)(types.SimpleNamespace(source=iter(table)), table)


@scenario
def wrapped_iterator_is_started_once(compile):
    log = []

    class Ones:
        def __iter__(self):
            log.append("started")
            return self

        def __next__(self):
            return 1

    made = compile(lambda: (zip(Ones(), "ab"), map(abs, Ones()), enumerate(Ones())))()  # noqa: B905
    step = compile(lambda sources: [next(source) for source in sources])
    return step(made), step([filter(None, Ones()), map(abs, Ones())]), log


@scenario
def iterators_go_on_after_an_exception(compile):
    def picky(value):
        if value % 3 == 1:
            raise KeyError(value) if value % 2 else StopIteration
        return value < 5

    def fn():
        sources = [
            itertools.chain(map(picky, range(6)), "ab"),
            itertools.starmap(picky, zip(range(6))),
            itertools.filterfalse(picky, range(9)),
            itertools.takewhile(picky, range(9)),
            itertools.dropwhile(picky, range(9)),
            itertools.accumulate(range(9), lambda total, value: total + picky(value)),
            itertools.cycle(map(picky, range(6))),
            itertools.compress(range(9), map(picky, range(6))),
            iter(map(picky, range(6)).__next__, None),
        ]
        return [[attempt(next, source) for _ in range(7)] for source in sources]

    return compile(fn)()


@scenario
def merged_sets_keep_their_order(compile):
    def fn(target, source):
        fresh, keyed = {8}, {8}
        fresh |= source
        keyed.update(dict.fromkeys(range(5, 0, -1)))
        target |= source
        target.update(fresh, {16, 1})
        source.clear()
        return list(fresh), fresh, keyed, target

    fn = compile(fn)
    return [fn({8, 4, 5}, {4, 7, 5, number}) for number in (0, 0, 24)]


@scenario
def set_once_held_a_tensor(compile):
    def fn(x):
        seen = {x + 1}
        seen.clear()
        seen.add(1)
        return repr(seen), list(seen)

    return compile(fn)(ramp())


@scenario
def keys_are_more_than_their_value(compile):
    class Level(enum.IntEnum):
        LOW = 1

    weights = compile(lambda table: [key.weight for key in {**table}])
    found = compile(lambda a, b: b in {a: 1})
    nan = float("nan")
    return [weights({Level.LOW: 0}) for Level.LOW.weight in (1, 2)], [
        found(nan, other) for other in (nan, float("nan"), nan)
    ]


@scenario
def finalizer_runs_when_a_new_reference_is_overwritten(compile):
    log = []

    def noisy():
        try:
            yield
        finally:
            log.append("closed")

    def fn(owner, items):
        owner.part = noisy()
        next(owner.part)
        owner.part = None
        log.append("replaced")
        items.append(None)
        items.clear()
        log.append("cleared")

    fn = compile(fn)
    for _ in range(2):
        items = [noisy()]
        next(items[0])
        fn(types.SimpleNamespace(), items)
    return log


@scenario
def finalizer_runs_when_its_holder_is_dropped(compile):
    log = []

    class Noisy:
        def __del__(self):
            log.append("gone")

    def fn(owner):
        owner.parts = None
        log.append(len([Noisy()]))

    compile(fn)(types.SimpleNamespace(parts=[Noisy()]))
    return log


@scenario
def ending_a_generator_keeps_no_caller_alive(compile):
    def guarded():
        try:
            yield
        finally:
            pass

    def is_released(end):
        def caller(source, local):
            next(source)
            attempt(end, source)
            return weakref.ref(local)

        return caller(compile(guarded)(), ramp())() is None

    gc.disable()
    try:
        return is_released(lambda it: it.close()), is_released(lambda it: it.throw(KeyError))
    finally:
        gc.enable()


@scenario
def module_is_registered_before_it_is_imported(compile):
    def fn(module):
        sys.modules["registered"] = module
        import registered  # noqa: PLC0415

        return registered.value

    fn = compile(fn)
    results = []
    for value in range(3):
        module = types.ModuleType("registered")
        module.value = value
        results.append(fn(module))
    del sys.modules["registered"]
    return results


@scenario
def class_is_renamed_and_made_abstract(compile):
    class Shape(abc.ABC):  # noqa: B024
        pass

    fn = compile(lambda: attempt(lambda: Shape().side))
    return after_each(
        fn,
        lambda: setattr(Shape, "__name__", "Form"),
        lambda: setattr(Shape, "__abstractmethods__", frozenset({"area"})),
    )


@scenario
def builtin_methods_ignore_overrides(compile):
    def liar(kind, *arguments):
        members = {"__len__": lambda self: 1, "__getitem__": lambda self, key: 9}
        if kind is not dict:
            members["__iter__"] = lambda self: iter([9])
        return type("Liar", (kind,), members)(*arguments)

    def fn(items, pair, table):
        compared = items == [1, 2], pair * 2, table == {"a": 1, "b": 2}
        items.remove(2)
        return compared, items.copy(), (lambda **named: named)(**table)

    return compile(fn)(liar(list, [1, 2]), liar(tuple, (1, [])), liar(dict, {"a": 1, "b": 2}))


@scenario
def builtins_work_step_by_step(compile):
    def fn(items):
        source = iter([1, "a", 3])
        stopped = attempt(max, source), list(source)
        items.sort(key=lambda item: item * (1 - len(items)))
        ordered = list(items)
        items.__init__(items)
        error = ImportError("old")
        error.msg = "new"
        return stopped, ordered, items, str(error)

    return compile(fn)([2, 3, 1])


@scenario
def abandoned_generator_has_made_another(compile):
    log = []

    def outer():
        try:
            yield sum(item for item in range(3))
        finally:
            log.append("closed")

    def fn():
        log.append(next(outer()))
        log.append("after")

    compile(fn)()
    return log


@scenario
def replaced_generator_is_suspended_elsewhere(compile):
    log = []

    def stages():
        yield
        try:
            yield
        finally:
            log.append("closed")

    def fn(owner):
        owner.source = None
        log.append("replaced")

    fn, start = compile(fn), compile(stages)
    for steps in (1, 2):
        owner = types.SimpleNamespace(source=start())
        list(itertools.islice(owner.source, steps))
        fn(owner)
    return log


@scenario
def closed_generator_is_sent_a_value(compile):
    def fn():
        source = (item for item in "ab")
        source.close()
        return attempt(source.send, 1)

    return compile(fn)()


@pytest.mark.parametrize("backend", ["eager", "cpu"])
@pytest.mark.parametrize("run", SCENARIOS)
def test_scenario(run, backend):
    vkcompile.reset()
    assert observed(run(lambda fn: vkcompile.compile(fn, backend=backend))) == observed(
        run(lambda fn: fn)
    )
