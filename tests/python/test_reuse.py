"""Segments are reused where they can be, and keep nothing alive."""

import gc
import threading
import types
import weakref

import numpy
import vkcompile
from oracle import observed, ramp, report
from torch import nn


def test_counters_and_growing_lists_need_no_new_trace():
    vkcompile.reset()
    state = types.SimpleNamespace(step=0, history=[], by_step={})

    @vkcompile.compile(backend="cpu")
    def fn(x, rate):
        state.step += 1
        state.history.append(f"step {state.step} of {len(state.history)}")
        state.by_step[state.step] = rate
        return x * rate / 2 + state.step

    for step in range(1, 40):
        assert observed(fn(ramp(), step / 8)) == observed(ramp() * (step / 8) / 2 + step)
    assert state.history[-1] == "step 39 of 38"
    assert len(report()["recompiles"]) == 1


def test_long_containers_are_not_read_item_by_item():
    vkcompile.reset()

    def fn(stack, seen):
        stack.append(stack[0])
        seen.add(stack.pop() + len(seen))
        return stack.pop(), stack[len(stack) - 1], len(seen)

    compiled = vkcompile.compile(fn, backend="eager")
    ours, plain = ((list(range(900)), set(range(900))) for _ in range(2))
    assert [compiled(*ours) for _ in range(40)] == [fn(*plain) for _ in range(40)]
    assert ours == plain
    assert report()["recompiles"] == []


def test_numpy_float_is_a_graph_input():
    vkcompile.reset()
    fn = vkcompile.compile(lambda x, scale: x / scale, backend="cpu", fullgraph=True)
    for scale in numpy.sqrt([2.0, 3.0]):
        assert observed(fn(ramp(), scale)) == observed(ramp() / scale)
    assert len(report()["graphs"]) == 1


def test_sizes_become_symbolic_once_they_change():
    vkcompile.reset()
    fn = vkcompile.compile(lambda x: x.view(x.shape[0] * 2, -1)[1:].sum(0) / len(x), backend="cpu")
    for rows in range(2, 30):
        x = ramp(rows, 4)
        assert observed(fn(x)) == observed(x.view(rows * 2, -1)[1:].sum(0) / rows)
    assert len(report()["graphs"]) == 2


def test_past_the_recompile_limit_calls_are_still_captured():
    vkcompile.reset()
    fn = vkcompile.compile(lambda xs: sum(xs), backend="eager")
    for count in range(1, 40):
        assert observed(fn([ramp() for _ in range(count)])) == observed(ramp() * count)
    assert sum(graph["runs"] for graph in report()["graphs"]) == 39
    assert [entry["count"] for entry in report()["recompiles"] if entry["past_limit"]] == [23]


def test_caches_keep_no_argument_alive():
    vkcompile.reset()
    fn = vkcompile.compile(lambda m, x, f: (vkcompile.graph_break(), f(m(x)))[1], backend="cpu")
    module, x, captured = nn.Linear(4, 4), ramp(), ramp()
    arguments = [module, module.weight, x, captured]
    fn(module, x, lambda t, captured=captured: t + captured)
    references = [weakref.ref(argument) for argument in arguments]
    del module, x, captured, arguments
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_reset_frees_the_code_of_dead_functions():
    namespace = {}
    exec("def fn(x): return x.sin()", namespace)
    code = weakref.ref(namespace["fn"].__code__)
    vkcompile.compile(namespace.pop("fn"), backend="eager")(ramp())
    vkcompile.reset()
    assert code() is None


def test_threads_share_a_compiled_function():
    def fn(x, n):
        for _ in range(n):
            x = x.sin()
            vkcompile.graph_break()
        return x

    compiled, results = vkcompile.compile(fn, backend="cpu"), {}

    def work(n):
        results[n] = [compiled(ramp(n + 1), n) for _ in range(20)][-1]

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert observed(sorted(results.items())) == observed(
        [(n, fn(ramp(n + 1), n)) for n in range(4)]
    )
