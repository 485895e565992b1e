"""Sizes that change reuse one trace and one set of kernels."""

import math
import random

import pytest
import torch
import torch.nn.functional as F
import vkcompile
from oracle import observed, ramp, report
from torch import nn

BACKENDS = ["vulkan", "cpu", "eager"]
WIDTH, HEADS = 32, 4


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def graph_count():
    return len(report()["graphs"])


def fused_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=q.size(2) > 1)


def written_out_attention(q, k, v):
    queries, keys = q.size(2), k.size(2)
    allowed = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
    scores = (q @ k.transpose(-2, -1)) / q.size(-1) ** 0.5
    return scores.masked_fill(~allowed, float("-inf")).softmax(-1) @ v


class Block(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend
        self.norm, self.qkv = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))

    def forward(self, x, cache):
        batch, length, _ = x.shape
        parts = self.qkv(self.norm(x)).split(WIDTH, dim=2)
        q, k, v = (part.view(batch, length, HEADS, -1).transpose(1, 2) for part in parts)
        if cache is not None:
            k, v = cache.extend(k, v)
        return x + self.mlp(self.attend(q, k, v).transpose(1, 2).reshape(batch, length, WIDTH))


class Decoder(nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.tokens, self.places = nn.Embedding(50, WIDTH), nn.Embedding(300, WIDTH)
        self.blocks = nn.ModuleList(Block(attend) for _ in range(2))
        self.head = nn.Linear(WIDTH, 50)

    def forward(self, tokens, start=0, caches=(None, None)):
        x = self.tokens(tokens) + self.places(torch.arange(start, start + tokens.size(1)))
        for block, cache in zip(self.blocks, caches, strict=True):
            x = block(x, cache)
        return self.head(x)


class Grown:
    keys = values = None

    def extend(self, k, v):
        if self.keys is not None:
            k, v = torch.cat([self.keys, k], 2), torch.cat([self.values, v], 2)
        self.keys, self.values = k, v
        return k, v


class Preallocated:
    def __init__(self):
        self.keys, self.values = (torch.zeros(1, HEADS, 300, WIDTH // HEADS) for _ in range(2))
        self.length = 0

    def extend(self, k, v):
        start = self.length
        self.length = end = start + k.size(2)
        self.keys[:, :, start:end] = k
        self.values[:, :, start:end] = v
        return self.keys[:, :, :end], self.values[:, :, :end]


@pytest.mark.parametrize("attend", [fused_attention, written_out_attention])
@pytest.mark.parametrize("dynamic, traces", [(None, 2), (True, 1)])
def test_200_lengths_trace_at_most_twice(attend, dynamic, traces):
    model = Decoder(attend)
    compiled = vkcompile.compile(model, backend="vulkan", fullgraph=True, dynamic=dynamic)
    for length in random.Random(0).sample(range(2, 202), 200):
        tokens = torch.randint(50, (2, length))
        assert observed(compiled(tokens)) == observed(model(tokens))
    assert graph_count() == traces, report()["recompiles"]


def test_a_sum_that_grows_long_needs_no_third_trace():
    compiled = vkcompile.compile(lambda x: x.square().mean(), backend="vulkan")
    for length in range(2, 202, 9):
        x = torch.randn(length, 768)
        assert observed(compiled(x)) == observed(x.square().mean())
    assert graph_count() == 2, report()["recompiles"]


@pytest.mark.parametrize("attend", [fused_attention, written_out_attention])
@pytest.mark.parametrize("cache", [Grown, Preallocated])
@pytest.mark.parametrize("prompt", [1, 7])
def test_decoding_traces_nothing_after_the_third_token(attend, cache, prompt):
    model = Decoder(attend)
    compiled = vkcompile.compile(model, backend="vulkan", fullgraph=True)
    ours, plain = [cache(), cache()], [cache(), cache()]
    start = 0
    for step in range(256):
        tokens = torch.randint(50, (1, 1 if step else prompt))
        with vkcompile.set_stance("fail_on_recompile" if step >= 3 else "default"):
            got = compiled(tokens, start, ours)
        assert observed(got) == observed(model(tokens, start, plain))
        start += tokens.size(1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_sizes_that_were_equal_by_chance_may_differ(backend):
    def fn(a, b):
        return (a @ b.T).softmax(1), a.sum(0) + b.mean(0)

    compiled = vkcompile.compile(fn, backend=backend)
    for rows, others, width in [(2, 2, 2), (5, 5, 5), (3, 7, 4), (9, 2, 6)]:
        a, b = ramp(rows, width), ramp(others, width)
        assert observed(compiled(a, b)) == observed(fn(a, b))
    assert graph_count() == 2


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dynamic", [None, True])
def test_empty_and_broadcast_sizes(backend, dynamic):
    def fn(a, b):
        total = a + b
        return total, total.sum(0), a.squeeze(0), total[1:].flatten(), total.is_contiguous()

    compiled = vkcompile.compile(fn, backend=backend, dynamic=dynamic)
    choose = random.Random(1).choice
    for _ in range(60):
        a, b = (ramp(choose([0, 1, 2, 3]), choose([1, 4])) for _ in range(2))
        if a.size(0) != b.size(0) and 1 not in (a.size(0), b.size(0)):
            with pytest.raises(RuntimeError, match="must match"):
                compiled(a, b)
        else:
            assert observed(compiled(a, b)) == observed(fn(a, b))


def test_dynamic_false_traces_each_size():
    compiled = vkcompile.compile(torch.sin, backend="cpu", dynamic=False)
    for length in (2, 3, 4, 3):
        assert observed(compiled(ramp(length))) == observed(ramp(length).sin())
    assert graph_count() == 3


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "select",
    [
        lambda x: x[x[:, 0] > 0],
        lambda x: (x > 0).nonzero(),
        lambda x: torch.where(x > 0)[1],
        lambda x: x.masked_select(x > 0),
        lambda x: torch.unique(x.relu()),
        lambda x: x.relu().unique(return_counts=True)[1],
    ],
)
def test_a_count_from_data_is_one_break_and_no_recompile(backend, select):
    def fn(x):
        chosen = select(x * 2)
        return (chosen * 3).sum(0) / len(chosen), chosen + 1

    compiled = vkcompile.compile(fn, backend=backend)
    for shift in range(-8, 9):
        x = ramp(20, 3) + shift / 10
        assert observed(compiled(x)) == observed(fn(x))
    assert [entry["id"] for entry in report()["breaks"]] == ["VK0003"]
    assert report()["recompiles"] == []
    for x in (-ramp(20, 3).abs(), ramp(20, 3) - 0.99):
        assert observed(compiled(x)) == observed(fn(x))


@pytest.mark.parametrize("backend", ["cpu", "eager"])
@pytest.mark.parametrize(
    "op",
    [
        lambda x: torch.special.erfcx(x).T,
        lambda x: torch.linalg.inv(x @ x.T + torch.eye(len(x))),
        lambda x: torch.kthvalue(x, len(x) // 2, 0),
        lambda x: torch.cumulative_trapezoid(x, dim=0),
        lambda x: F.max_pool3d(x.expand(1, 2, -1, -1), 2),
        lambda x: x[: math.ceil(len(x) / 2)] * 2,
        lambda x: torch.hann_window(len(x)),
        lambda x: F.pad(x, (0, 0, 0, -len(x) % 4)),
    ],
)
def test_host_ops_and_arithmetic_keep_sizes_symbolic(backend, op):
    compiled = vkcompile.compile(op, backend=backend, fullgraph=True)
    for rows in (9, 14, 7, 33, 5, 6, 101):
        x = torch.randn(rows, 4)
        assert observed(compiled(x)) == observed(op(x))
    assert graph_count() == 2


@pytest.mark.parametrize("op", [torch.linalg.svdvals, lambda x: torch.pdist(x)])
def test_a_host_op_with_no_simple_rule_is_traced_for_each_size(op):
    compiled = vkcompile.compile(op, backend="cpu", fullgraph=True)
    for rows in (3, 4, 5, 30, 20, 2):
        x = torch.randn(rows, 20)
        assert observed(compiled(x)) == observed(op(x))


def test_a_mask_over_a_growing_input():
    compiled = vkcompile.compile(lambda x: x.sin().unique().cos(), backend="cpu")
    for length in range(2, 30):
        assert observed(compiled(ramp(length))) == observed(ramp(length).sin().unique().cos())
    assert len(report()["recompiles"]) == 1


def marked(mark, *shape, **bounds):
    x = ramp(*shape)
    mark(x, 0, **bounds)
    return x


@pytest.fixture(params=["vkcompile", "torch._dynamo"])
def marks(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize("dynamic", [None, False])
def test_a_marked_size_is_symbolic_at_once(marks, dynamic):
    for mark in (
        marks.mark_dynamic,
        marks.maybe_mark_dynamic,
        torch._dynamo.decorators.mark_unbacked,
    ):
        vkcompile.reset()
        compiled = vkcompile.compile(lambda x: x.cos().sum(1), backend="cpu", dynamic=dynamic)
        for x in (marked(mark, 3, 4), ramp(5, 4), ramp(9, 4)):
            assert observed(compiled(x)) == observed(x.cos().sum(1))
        assert graph_count() == 1


def test_a_mark_outlasts_a_break(marks):
    def fn(x):
        y = x.sin()
        vkcompile.graph_break()
        return y.cos()

    compiled = vkcompile.compile(fn, backend="cpu")
    for rows in (3, 5, 9):
        assert observed(compiled(marked(marks.mark_dynamic, rows, 4))) == observed(
            fn(ramp(rows, 4))
        )
    assert graph_count() == 2


def test_a_static_size_stays_constant(marks):
    compiled = vkcompile.compile(torch.sin, backend="cpu", dynamic=True)
    for rows, columns in [(2, 5), (3, 5), (3, 6), (4, 7)]:
        x = marked(marks.mark_static, rows, columns)
        assert observed(compiled(x)) == observed(x.sin())
    assert graph_count() == 3


@pytest.mark.parametrize(
    "fixes_rows",
    [
        lambda x: x + torch.ones(3, 4),
        lambda x: x.view(12),
        lambda x: x.sin() if x.shape[0] == 3 else x.cos(),
    ],
)
def test_fixing_a_marked_size_is_an_error(marks, fixes_rows):
    from torch.fx.experimental.symbolic_shapes import ConstraintViolationError

    compiled = vkcompile.compile(fixes_rows, backend="cpu")
    line = fixes_rows.__code__.co_firstlineno
    with pytest.raises(
        ConstraintViolationError, match=rf"dimension 0 of float32\[3, 4\].*:{line} "
    ):
        compiled(marked(marks.mark_dynamic, 3, 4))
    x = marked(marks.maybe_mark_dynamic, 3, 4)
    assert observed(compiled(x)) == observed(fixes_rows(x))


def test_bounds_are_checked(marks):
    compiled = vkcompile.compile(torch.sin, backend="cpu")
    for rows in (3, 8):
        x = marked(marks.mark_dynamic, rows, min=3, max=8)
        assert observed(compiled(x)) == observed(x.sin())
    assert graph_count() == 1
    for rows, text in [(2, "at least 3"), (9, "at most 8")]:
        with pytest.raises(RuntimeError, match=text):
            compiled(marked(marks.mark_dynamic, rows, min=3, max=8))


def test_a_mark_inside_compiled_code_is_no_break(marks):
    def fn(x):
        y = x.sin()
        marks.mark_static(y, 0)
        return y.cos()

    assert observed(vkcompile.compile(fn, backend="cpu", fullgraph=True)(ramp())) == observed(
        ramp().sin().cos()
    )


def test_bad_marks_are_refused():
    with pytest.raises(IndexError, match=r"shape \[4\] has no dimension 1"):
        vkcompile.mark_dynamic(ramp(), 1)
    with pytest.raises(TypeError, match="not a list's"):
        vkcompile.mark_dynamic([1.0], 0)
    with pytest.raises(ValueError, match="greater than max"):
        vkcompile.mark_dynamic(ramp(), 0, min=5, max=3)
