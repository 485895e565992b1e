"""What the bridge does around ops: modes, gradients, host ops, aliasing and changing sizes."""

import pytest
import torch
import torch.nn.functional as F
import vkcompile
from op_oracle import BACKENDS, assert_captured, assert_same, compare, flatten, host_ops, report
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


@pytest.fixture(autouse=True)
def _fresh_caches():
    vkcompile.reset()


def check_calls(function, backend, calls):
    """Compare a sequence of calls. Each entry of `calls` makes one call's arguments."""
    compiled = vkcompile.compile(function, backend=backend)
    for seed, make in enumerate(calls):
        seen = []
        for version in (compiled, function):
            torch.manual_seed(seed)
            arguments = make()
            try:
                result = version(*arguments)
            except (RuntimeError, IndexError) as error:
                result = str(error)
            seen.append(flatten([result, arguments]))
        assert_same(*seen)


@pytest.mark.parametrize(
    "row",
    [
        "with torch.no_grad():\n z = param * 2; param.add_(1); v = param[0]\nz, v, z.requires_grad",
        "with torch.set_grad_enabled(False):\n on = torch.is_grad_enabled()\non, x + 1",
        "param.detach() * 2, param.data + 1, param > 0, torch.zeros_like(param), param.t()",
        "with torch.autocast('cpu'):\n z = F.linear(x, w, bias); p = z.prod(1)\nz, p, x @ w.T",
        "with torch.autocast('cpu', torch.float16):\n"
        " with torch.autocast('cpu', enabled=False):\n  z = x @ w.T\n"
        " v = F.conv2d(img, kernel), double @ double.T\nz, v",
    ],
)
def test_modes_are_captured(row, backend):
    assert_captured(row, backend, tolerance=3e-2)


@pytest.mark.parametrize(
    "row",
    [
        "z = param.sin(); z, z.requires_grad, (z > 0).requires_grad, z.detach().requires_grad",
        "z = x * 1; v = z[0]; z += param; v, v.requires_grad",
        "x.add_(param); x.requires_grad",
        "with torch.no_grad():\n v = param[0]\nv.requires_grad, (v * 2).requires_grad",
        "z = param.i0(); z, z.requires_grad, torch.rand_like(param).requires_grad",
    ],
)
def test_requires_grad_is_eagers(row, backend):
    compare(row, backend)
    assert report()["breaks"] == []


def test_gradients_flow_through_a_graph(backend):
    def loss(weight, x):
        hidden = F.linear(x, weight).relu_() * 2
        hidden[0] = weight[:, 0]
        return hidden.softmax(1).square().sum()

    weight, x = torch.randn(3, 4, requires_grad=True), torch.randn(5, 4)
    got = torch.autograd.grad(vkcompile.compile(loss, backend=backend)(weight, x), weight)
    torch.testing.assert_close(got, torch.autograd.grad(loss(weight, x), weight))


@pytest.mark.parametrize(
    ("row", "names"),
    [
        ("(x * 2).t()[1:].logcumsumexp(0).sin()", ["logcumsumexp"]),
        ("values, order = (x + 1).mode(1); values * order", ["mode"]),
        ("z = x.i0(); z[0] = 0; z, z.mode(1)", ["i0", "mode"]),
        ("x.mul_(2); x[1].i0_(); x + 1", ["i0_"]),
        (
            "torch.rand(3); F.dropout(x * 2) + torch.randn_like(x)",
            ["rand", "dropout", "randn_like"],
        ),
        (
            "z = xt + 1; old = z * 1; z.normal_(); old, z, torch.randperm(5)",
            ["normal_", "randperm"],
        ),
        ("with torch.no_grad():\n z = param.i0()\nz + 1", ["i0"]),
        (f"x.view(-1)[{[3, 1] * 40}] * 2", ["__getitem__"]),
    ],
)
def test_other_ops_run_on_the_host_within_the_graph(row, names, backend):
    compare(row, backend)
    assert report()["breaks"] == []
    assert backend == "eager" or host_ops() == names


@pytest.mark.parametrize(
    ("row", "break_id"),
    [
        ("x * 2 if x.sum() > 0 else x + 2", "VK0001"),
        ("x * x.max().tolist()", "VK0002"),
        ("x[mask] * 2", "VK0003"),
        ("x[mask] = y[mask]", "VK0003"),
        ("i.nonzero() + 1", "VK0003"),
        ("z = x * 2; z.as_strided((4,), (7,)).zero_(); z + 1", "VK0004"),
        ("z = x * 2; z.unsafe_chunk(2)[0][0] = 0; z + 1", "VK0004"),
        ("z = x * 2; z.t_(); z.shape, z + 1", "VK0004"),
        ("torch.add(x, 1, out=double); double * 2", "VK0004"),
        ("F.rrelu(x, training=True) * 2", "VK0004"),
        ("torch.fft.fft(x).abs() * 2", "VK0005"),
        ("(x * 2).output_nr", "VK0007"),
    ],
)
def test_what_cannot_be_captured_breaks(row, break_id, backend):
    compare(row, backend)
    assert break_id in {entry["id"] for entry in report()["breaks"]}


def test_a_wrong_prediction_becomes_a_break(backend):
    compare(
        "with torch.autocast('cpu'):\n z = torch.linalg.multi_dot([x, w.T])\nz.dtype, z + 1",
        backend,
    )
    assert "VK0004" in {entry["id"] for entry in report()["breaks"]}


@pytest.mark.parametrize(
    "row",
    [
        "wide[0].add_(1); wide * 2",
        "z = row * 1; z.expand(3, 6)[1].mul_(2); z",
        "x[1:, ::2] += x[:-1, ::2]",
        "v = x[at]; at += 1; v, x[at]",
        "gaps.mul_(2); gaps.i0()",
        "with torch.no_grad(), torch.autocast('cpu'):\n F.linear(w, param)\n"
        " param.mul_(2); z = F.linear(w, param)\nz",
    ],
)
def test_unusual_aliasing_matches_eager(row, backend):
    compare(row, backend)


def test_inputs_may_overlap_in_any_call(backend):
    def update(a, b):
        a.mul_(2)
        a.add_(b)
        return a * b

    def halves(first, second):
        whole = torch.randn(8)
        return whole[first : first + 4], whole[second : second + 4]

    starts = [(0, 4), (0, 0), (1, 0), (4, 0)]
    check_calls(update, backend, [lambda pair=pair: halves(*pair) for pair in starts])


def test_a_failed_run_changes_nothing_twice(backend):
    def step(counts, index):
        counts.add_(1)
        with torch.no_grad(), torch.autocast("cpu"):
            return counts[index] + torch.rand(1)

    check_calls(step, backend, [lambda k=k: (torch.zeros(3), torch.tensor([k])) for k in (0, 7, 1)])
    assert torch.is_grad_enabled()
    assert not torch.is_autocast_enabled("cpu")


def test_changing_sizes_and_scalars_share_a_graph(backend):
    def step(x, position, scale):
        window = x[1:position].transpose(0, 1).reshape(2, -1) * scale
        steps = torch.arange(x.shape[0])
        return window.softmax(1), x[position] + position, torch.cat([x, x]).sum(0), steps, x.mean()

    check_calls(
        step, backend, [lambda n=n: (torch.randn(n + 3, 4), n, n / 7) for n in range(3, 20)]
    )
    assert len(report()["recompiles"]) <= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.cumsum(2), x.sort(2), x.topk(2, 2), x.median(2), x.diff(dim=2)),
        lambda x: (x.unfold(2, 2, 3) * 1, x.roll(3, 2), F.pad(x, (1, x.shape[2] // 2), "reflect")),
        lambda x: (F.adaptive_avg_pool1d(x, 3), F.max_pool1d(x, 3, 2, ceil_mode=True)),
        lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, 40, mode="linear")),
        lambda x: F.conv_transpose1d(x, torch.ones(3, 2, 3), stride=2, padding=1),
        lambda x: (torch.einsum("bit,bis->bts", x, x), torch.searchsorted(x.sort().values, x)),
    ],
)
def test_ops_keep_a_length_symbolic(function, backend):
    check_calls(function, backend, [lambda n=n: (torch.randn(2, 3, n),) for n in range(17, 32)])
    assert len(report()["recompiles"]) <= 3


def test_a_changing_scalar_is_still_checked(backend):
    values = (1.0, 2.0, 3.0, 1e9, 4.0)
    calls = [lambda value=value: (torch.ones(2).half(), value) for value in values]
    check_calls(lambda x, value: x.clamp(max=value), backend, calls)


def test_unusual_tensors_are_left_to_pytorch(backend):
    double = vkcompile.compile(lambda x: x * 2, backend=backend)
    plain = torch.randn(3)
    with torch.inference_mode():
        inferred = plain.clone()
    for x in (plain, plain._neg_view(), plain.to_sparse(), plain.cfloat(), inferred, plain):
        torch.testing.assert_close(double(x), x * 2)
    assert double(plain.to("meta")).is_meta
    assert double(torch._efficientzerotensor(3))._is_zerotensor()
    torch.testing.assert_close(torch.vmap(double)(plain[None]), plain[None] * 2)
    with forward_ad.dual_level():
        tangent = forward_ad.unpack_dual(double(forward_ad.make_dual(plain, plain))).tangent
    torch.testing.assert_close(tangent, plain * 2)


def test_inference_mode_is_captured(backend):
    with torch.inference_mode():
        check_calls(lambda x: (x.add_(1) * 2, x[0]), backend, [lambda: (torch.randn(3),)] * 2)
    assert report()["breaks"] == []


def test_modes_see_what_they_see_in_eager(backend):
    seen = []

    class Functions(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **(kwargs or {}))

    class Dispatches(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return function(*args, **(kwargs or {}))

    x = torch.randn(3)
    compiled = vkcompile.compile(lambda x: x.sin().cos(), backend=backend)
    compiled(x)
    for mode in (Functions, Dispatches, Functions):
        with mode():
            compiled(x)
    assert seen == ["sin", "cos", "sin.default", "cos.default", "sin", "cos"]


def test_global_state_is_guarded(backend):
    compiled = vkcompile.compile(lambda w, i: (w @ w, i / 2), backend=backend)
    w, i = torch.eye(2, requires_grad=True), torch.arange(2)
    with torch.no_grad():
        assert not compiled(w, i)[0].requires_grad
        with torch.autocast("cpu"):
            assert compiled(w, i)[0].dtype == torch.bfloat16
    with torch.inference_mode():
        assert compiled(w, i + 1)[0].is_inference()
    assert compiled(w, i)[0].requires_grad
    torch.set_default_dtype(torch.float64)
    try:
        assert compiled(w, i)[1].dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
