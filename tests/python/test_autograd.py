"""Gradients of compiled code against eager's, and autograd's other behaviour."""

import gc
import json
import weakref

import pytest
import torch
import torch.nn.functional as F
import vkcompile
from torch import nn
from torch.utils.checkpoint import checkpoint


@pytest.fixture(params=["cpu", "vulkan"])
def backend(request):
    vkcompile.reset()
    return request.param


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def compare(scenario, backend, on_device=True):
    """`scenario` gets a function that compiles, and gives what is to be compared."""
    torch.manual_seed(0)
    expected = scenario(lambda fn: fn)
    torch.manual_seed(0)
    actual = scenario(lambda fn: vkcompile.compile(fn, backend=backend))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True)
    graphs = json.loads(vkcompile.report().to_json())["graphs"]
    assert graphs
    assert "VK0022" not in vkcompile.report().to_json()
    assert all(not graph["host_reason"] for graph in graphs) == on_device, graphs


def weighted_sum(result):
    parts = result if isinstance(result, tuple) else (result,)
    return sum((x * torch.linspace(-1, 2, x.numel()).reshape(x.shape)).sum() for x in parts)


def write_slices(a, b):
    out = torch.zeros(3, 4)
    out[0] = a[1] * 2
    out[1:, ::2] += b[:2, :2].exp()
    out.mul_(3)
    return out


def write_unseen(a, b):
    y = a + b
    with torch.no_grad():
        y.clamp_(-0.5, 0.5)
    return y * y


def mix_modes(a, b):
    with torch.no_grad():
        scale = (a * b).sum()
    return a * scale + b.detach() * a + b


def overwrite(a, b):
    y = a * 2
    y.zero_()
    return y + b


def host_op_between(a, b):
    hidden = a * b
    return torch.lgamma(hidden.exp() + 1) * hidden, hidden


def host_write(a, b):
    y = (a * b).exp() + 1
    y[0].lgamma_()
    return y * a


def host_write_that_starts_a_history(a, b):
    return (a.detach() * 2).copysign_(b) * a + b


def branch(a, b):
    return vkcompile.cond(a.sum() > 0, lambda t: t.sin() * b, lambda t: t.cos() + b, (a * 2,)) * a


def loop(a, b):
    _, y = vkcompile.while_loop(
        lambda i, y: i < 3, lambda i, y: (i + 1, (y * b + a).tanh()), (torch.tensor(0), a * 0)
    )
    return y


def across_a_break(a, b):
    y = (a * b).tanh()
    vkcompile.graph_break()
    return y.t() @ a


PROGRAMS = {
    "elementwise": lambda a, b: (a * b + a / (b * b + 1) - b).tanh(),
    "broadcast": lambda a, b: a[:1] * b[:, :1] + a.sum(),
    "matmul": lambda a, b: (a @ b.t()).relu() @ a,
    "views": lambda a, b: (a.t()[1:].reshape(-1)[::2] * 2, (a * b).t()[1]),
    "copies": lambda a, b: (a.clone(), a.clone(), (a + b).contiguous()),
    "joins": lambda a, b: torch.cat([a, b * a, a.flip(0)], 1).chunk(3, 1)[1],
    "reductions": lambda a, b: a.amax(1, True) * b.prod(0) + a.var() + b.max(1).values[:, None],
    "scans": lambda a, b: a.cumsum(0) + b.cumprod(1),
    "zeros in products": lambda a, b: a.relu().cumprod(1) + b.relu().prod(0),
    "indexing": lambda a, b: a[torch.tensor([0, 2, 2])] * b.gather(1, a.argsort(1)),
    "softmax": lambda a, b: F.cross_entropy(a.softmax(0) * b, torch.tensor([1, 0, 3])),
    "norm": lambda a, b: F.layer_norm(a, (4,), b[0], b[1]),
    "casts": lambda a, b: (a.double() * b).float() + a.floor() + b.long(),
    "shared trunk": lambda a, b: ((h := (a * b).sin()).exp(), h.cos(), (h * 2).sum()),
    **{
        fn.__name__: fn
        for fn in (
            write_slices,
            write_unseen,
            mix_modes,
            overwrite,
            host_op_between,
            host_write,
            host_write_that_starts_a_history,
            branch,
            loop,
            across_a_break,
        )
    },
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_match(name, backend):
    def scenario(compile):
        a, b = leaves((3, 4), (3, 4))
        result = compile(PROGRAMS[name])(a, b)
        weighted_sum(result).backward()
        return result, a.grad, b.grad

    compare(scenario, backend)


@pytest.mark.parametrize("name", PROGRAMS)
def test_second_derivatives_match(name):
    def scenario(compile):
        a, b = leaves((3, 4), (3, 4))
        loss = weighted_sum(compile(PROGRAMS[name])(a * 1, b)) ** 2
        first = torch.autograd.grad(loss, (a, b), create_graph=True, materialize_grads=True)
        weighted_sum(first).backward()
        return [x / loss.detach().abs().clamp(min=1) for x in (*first, a.grad, b.grad)]

    vkcompile.reset()
    compare(scenario, "cpu")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"stride": 2, "padding": 1},
        {"groups": 2, "dilation": 2},
        {"stride": (3, 2), "groups": 4},
    ],
)
def test_convolution_gradients(options, backend):
    def scenario(compile):
        x, weight, bias = leaves((2, 4, 8, 7), (8, 4 // options.get("groups", 1), 3, 2), (8,))
        weighted_sum(compile(F.conv2d)(x, weight, bias, **options)).backward()
        return x.grad, weight.grad, bias.grad

    compare(scenario, backend)


def test_backward_runs_on_the_device(backend):
    model = nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 2))
    loss = vkcompile.compile(lambda x: model(x).square().mean(), backend=backend)(torch.ones(3, 4))
    with torch.profiler.profile() as profile:
        loss.backward()
    ran = {event.name for event in profile.events()}
    assert not ran & {"aten::mm", "aten::mul", "aten::sum", "aten::gelu_backward", "aten::copy_"}
    assert model[0].weight.grad is not None


def test_escaping_tensors_have_their_own_nodes(backend):
    def scenario(compile):
        a, b = leaves(3, 3)
        hidden, first, second = compile(lambda a, b: (h := a.exp(), (h * h).sum(), b.sin().sum()))(
            a, b
        )
        seen = []
        hidden.register_hook(lambda gradient: seen.append(gradient.clone()) or gradient * 10)
        hidden.retain_grad()
        first.backward()
        untouched = b.grad is None
        second.backward()
        return seen, hidden.grad, a.grad, b.grad, untouched

    compare(scenario, backend)


def test_an_escaping_view_gets_the_gradient_of_its_uses(backend):
    def scenario(compile):
        (a,) = leaves((2, 3))
        view, loss = compile(lambda a: (v := (a * 2).t()[1:], (v.lgamma() + v * v).sum()))(a)
        return torch.autograd.grad(loss, (view, a))

    compare(scenario, backend)


def test_accumulation_and_retain_graph(backend):
    def scenario(compile):
        (a,) = leaves(3)
        loss = compile(lambda a: a.sin().square().sum())(a)
        loss.backward(retain_graph=True)
        loss.backward()
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
        linear = compile(lambda a: (a + a.t()).sum())(a)
        linear.backward()
        linear.backward()
        return a.grad

    compare(scenario, backend)


@pytest.mark.parametrize(
    "fn", [torch.exp, torch.sin, torch.relu, torch.neg, lambda x: (x + 1).sin()]
)
@pytest.mark.parametrize("changed", ["input", "result"])
def test_changing_a_saved_tensor_is_an_error_as_in_eager(fn, changed, backend):
    def scenario(compile):
        (a,) = leaves(3)
        x = a + 0
        y = compile(fn)(x)
        (x if changed == "input" else y).mul_(2)
        try:
            y.sum().backward()
        except RuntimeError as error:
            return "modified by an inplace operation" in str(error)
        return a.grad

    compare(scenario, backend)


def test_changing_a_saved_tensor_within_the_graph(backend):
    def scenario(compile):
        (a,) = leaves(3)
        y = compile(lambda a: a.exp().add_(1))(a)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()
        return y

    compare(scenario, backend, on_device=False)


def test_a_tracked_write_to_an_input_costs_the_device_one_op(backend):
    def scenario(compile):
        (a,) = leaves(3)
        x = a + 0
        y = compile(lambda x: x.add_(a.sin()).cos() * 2)(x)
        (x + y).sum().backward()
        return x, y, a.grad

    compare(scenario, backend, on_device=False)
    graphs = json.loads(vkcompile.report().to_json())["graphs"]
    assert [graph["ops"] for graph in graphs if graph["host_reason"]] == [1]


def test_forbidden_writes_raise_as_in_eager(backend):
    (a,) = leaves(4)
    with pytest.raises(RuntimeError, match="leaf Variable"):
        vkcompile.compile(lambda a: a.add_(1), backend=backend)(a)
    with pytest.raises(RuntimeError, match="multiple views"):
        vkcompile.compile(lambda a: (a * 2).chunk(2)[0].add_(1), backend=backend)(a)


def test_a_weight_changed_without_gradients_keeps_its_own(backend):
    def clipped(weight, x):
        weight.data.clamp_(-0.3, 0.3)
        return (weight * weight * x).sum()

    def scenario(compile):
        weight, x = leaves(4, 4)
        compile(clipped)(weight, x).backward()
        return weight, weight.grad, x.grad

    compare(scenario, backend)


def test_printed_tensors_name_eagers_nodes(backend):
    def results(a, b):
        written = a * 1
        written[0] = b[0]
        return (
            a * b,
            F.linear(a, b).relu(),
            F.mse_loss(a, b),
            (a + b).t(),
            (a + 1).exp_(),
            written,
        )

    def names(tensors):
        return [str(x).rpartition("grad_fn")[2] for x in tensors]

    a, b = leaves((2, 2), (2, 2))
    assert names(vkcompile.compile(results, backend=backend)(a, b)) == names(results(a, b))


def test_sizes_may_change_before_the_backward(backend):
    def scenario(compile):
        (weight,) = leaves((4, 4))
        fn = compile(lambda x, scale: ((x @ weight).tanh() * scale).mean())
        sum(fn(torch.randn(n, 4), n / 3) for n in (2, 3, 5, 9)).backward()
        return weight.grad

    compare(scenario, backend)


def test_backward_outlives_a_reset(backend):
    (a,) = leaves((5, 2))
    loss = vkcompile.compile(lambda a: a.sin().sum(), backend=backend, dynamic=True)(a)
    vkcompile.reset()
    gc.collect()
    for rank in range(1, 5):  # reuses the memory of the first graph's sizes
        vkcompile.compile(torch.cos, backend=backend, dynamic=True)(torch.ones(*range(3, 3 + rank)))
    loss.backward()
    torch.testing.assert_close(a.grad, a.detach().cos())


def test_autocast(backend):
    def scenario(compile):
        x, weight = leaves((4, 8), (3, 8))
        with torch.autocast("cpu"):
            loss = compile(lambda x: F.linear(x, weight).float().square().mean())(x)
        loss.backward()
        return x.grad, weight.grad

    expected = scenario(lambda fn: fn)
    actual = scenario(lambda fn: vkcompile.compile(fn, backend=backend))
    torch.testing.assert_close(actual, expected, rtol=2e-2, atol=2e-2)


def test_half_precision_gradients_overflow_as_in_eager(backend):
    def scenario(compile):
        x, weight = leaves((2, 2), (2, 2))
        with torch.autocast("cpu", torch.float16):
            loss = compile(lambda x: F.linear(x, weight).float().sum())(x)
        (loss * 2**16).backward()
        return weight.grad.isfinite()

    compare(scenario, backend)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_a_compiled_function(reentrant, backend):
    def scenario(compile):
        a, b = leaves((3, 4), (4, 4))
        calls = []

        def block(x):
            y = (x @ b).tanh()
            calls.append(1)
            if len(calls) == 1:
                vkcompile.graph_break()
            y = y.sin()
            calls.append(2)
            return y

        checkpoint(compile(block), a, use_reentrant=reentrant).sum().backward()
        return a.grad, b.grad, calls

    compare(scenario, backend, on_device=reentrant)
    assert vkcompile.report().graph_break_count == 1


def test_batched_gradients_and_dropout_in_higher_derivatives(backend):
    def scenario(compile):
        (a,) = leaves(4)
        fn = compile(lambda a: F.dropout(a.sin(), 0.3) ** 3)
        hessian = torch.autograd.functional.hessian(lambda a: fn(a).sum(), a)
        jacobian = torch.autograd.functional.jacobian(compile(torch.sin), a, vectorize=True)
        return hessian, jacobian, torch.rand(2)

    compare(scenario, backend)


def test_pytorchs_own_numerical_checks(backend):
    fn = vkcompile.compile(
        lambda a, b: ((h := (a @ b).tanh()), (h * a).softmax(0)), backend=backend
    )
    inputs = [x.detach().double().requires_grad_() for x in leaves((2, 2), (2, 2))]
    assert torch.autograd.gradcheck(fn, inputs, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(fn, inputs)


def test_nodes_keep_nothing_alive(backend):
    fn = vkcompile.compile(lambda x: (x * x).sin(), backend=backend)
    (a,) = leaves(3)
    gc.disable()
    try:
        x = a + 0
        x += fn(x + 0) + fn(x).detach()
        y = fn(x)
        watched = [weakref.ref(x), weakref.ref(y), weakref.ref(y.grad_fn)]
        del x, y
        assert [each() for each in watched] == [None] * 3
    finally:
        gc.enable()
