"""One break splits the work in two, wherever it is, and the program cannot tell."""

import contextlib
import itertools
import logging
import os
import sys
import traceback
import warnings

import pytest
import torch
import vkcompile
from oracle import observed, reasons, report
from torch import nn


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


def run(fn, *args, backend="vulkan"):
    with torch.no_grad():
        assert observed(vkcompile.compile(fn, backend=backend)(*args)) == observed(fn(*args))
    assert report()["uncompiled"] == []
    assert [graph["host_ops"] for graph in report()["graphs"] if graph["host_ops"]] == []
    return [graph["ops"] for graph in report()["graphs"]]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, grad):
        return 2 * grad * ctx.saved_tensors[0]


class Asserting(nn.Module):
    def __init__(self, opaque):
        super().__init__()
        self.conv, self.opaque = nn.Conv2d(3, 4, 3), opaque

    def forward(self, x):
        y = self.conv(x).relu()
        if self.opaque:
            assert os.getpid() > 0
        else:
            assert Square != None  # noqa: E711
        return torch.sigmoid(y.pow(2.0).sum())


def test_assert_on_a_class_is_one_graph():
    assert run(Asserting(False), torch.randn(2, 3, 8, 8)) == [5]
    assert reasons() == []


def test_assert_on_an_opaque_call_is_two_graphs():
    assert run(Asserting(True), torch.randn(2, 3, 8, 8)) == [2, 3]


def test_break_eight_calls_deep_is_two_graphs():
    def level(x, depth):
        if depth == 8:
            vkcompile.graph_break()
            return x
        return level(x.sin(), depth + 1).cos()

    assert run(level, torch.randn(5), 0) == [8, 8]


def test_break_in_a_long_loop_reuses_its_segments():
    def fn(x):
        for i in range(1000):
            x = x.sin() + i % 7
            vkcompile.graph_break()
            x = x * 0.5
        return x.cos()

    assert len(run(fn, torch.randn(5))) <= 4
    assert sum(graph["runs"] for graph in report()["graphs"]) == 1001


def test_long_loop_is_cut_into_reused_segments():
    def fn(x):
        total = 0
        for i in range(30_000):
            x, total = x * 0.5 + 1, total + i
        return x, total

    assert len(run(fn, torch.randn(3), backend="eager")) <= 5
    assert reasons() == []


@contextlib.contextmanager
def scope(x):
    try:
        yield x.tanh()
    finally:
        pass


def test_break_under_a_generator_context_manager_is_two_graphs():
    def fn(x):
        with scope(x) as y:
            vkcompile.graph_break()
            y = y.cos()
        return y.exp()

    assert run(fn, torch.randn(5)) == [1, 2]


def test_identical_layers_share_segments():
    class Layer(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y.tanh() if y.sum() > -1e9 else y

    assert len(run(nn.Sequential(*[Layer(4, 4) for _ in range(12)]), torch.randn(2, 4))) == 3


def frames_of(error):
    return [
        (f.name, f.lineno, f.colno, f.end_colno) for f in traceback.extract_tb(error.__traceback__)
    ]


@pytest.mark.parametrize("how", ["raise", "native", "shape", "index", "generator", "dunder"])
def test_traceback_is_pythons_own(how):
    class Fussy:
        def __radd__(self, other):
            raise KeyError

    def rows(x):
        yield x
        raise KeyError

    def inner(x):
        vkcompile.graph_break()
        if how == "raise":
            raise KeyError
        if how == "native":
            os.stat("/no/such/file")
        if how == "shape":
            x + torch.ones(7)
        if how == "index":
            x[torch.tensor([99])].sin_().sum().item()
        return sum(map(abs, rows(x))) if how == "generator" else 1 + Fussy()

    def outer(x):
        try:
            return inner(x.sin())
        finally:
            x.cos()

    seen = []
    for fn in (outer, vkcompile.compile(outer, backend="cpu")):
        with pytest.raises(Exception) as caught:
            fn(torch.ones(3))
        seen.append((repr(caught.value), frames_of(caught.value)))
    assert seen[0] == seen[1]


def test_logging_and_warnings_see_the_users_frames(caplog):
    def inner(x):
        logging.getLogger("resume").warning("at %s", x.shape)
        warnings.warn("from the caller", stacklevel=2)
        return sys._getframe(1).f_code.co_name

    def outer(x):
        return inner(x + 1)

    seen = []
    for fn in (outer, vkcompile.compile(outer, backend="eager")):
        with pytest.warns(UserWarning) as caught:
            caller = fn(torch.ones(1))
        record = caplog.records[-1]
        seen.append((caller, record.funcName, record.lineno, caught[0].filename, caught[0].lineno))
    assert seen[0] == seen[1]


def test_generator_left_half_way_is_finalised():
    log = []

    def rows(x):
        try:
            yield x + 1
            yield x + 2
        finally:
            log.append("closed")

    def start(x):
        stream = rows(x)
        next(stream)
        return stream

    stream = vkcompile.compile(start, backend="eager")(torch.zeros(1))
    assert (next(stream).item(), log) == (2, [])
    del stream
    assert log == ["closed"]


def test_iterators_that_the_program_keeps_are_the_native_ones():
    def fn(owner):
        owner.append(itertools.count(3))
        made = zip("ab", "cd"), map(abs, [-1, 2]), filter(None, [1, 2]), enumerate("ab")
        made += (reversed([1, 2]), itertools.repeat(0, 2), *owner)
        for iterator in made:
            next(iterator)
        return made

    got, expected = vkcompile.compile(fn, backend="eager")([]), fn([])
    assert reasons() == []
    assert [(type(each), next(each)) for each in got] == [(type(e), next(e)) for e in expected]


def test_size_given_as_a_tensor_is_a_read_of_its_data():
    run(lambda sizes: torch.arange(sizes.max()) * 2, torch.tensor([2, 5]))
    assert [entry["id"] for entry in report()["breaks"]] == ["VK0002"]


def test_endless_recursion_is_a_recursion_error():
    def fn(x):
        return fn(x) + 1

    with pytest.raises(RecursionError):
        vkcompile.compile(fn, backend="eager")(torch.ones(1))


def test_gradients_flow_across_a_break():
    layer = nn.Linear(3, 3)

    def loss(x):
        y = Square.apply(layer(x))
        return (y.sin() * y.sum().tolist()).sum()

    x = torch.randn(2, 3)
    gradients = [
        torch.autograd.grad(fn(x), layer.weight)
        for fn in (loss, vkcompile.compile(loss, backend="vulkan"))
    ]
    assert observed(gradients[0]) == observed(gradients[1])
