"""The device's generator. Seeds are fixed, and each bound fails by chance once in 10,000 seeds."""

import json
import math

import pytest
import torch
import torch.nn.functional as F
import vkcompile
from resident_harness import assert_same, is_resident, on_each_device, staying_on_the_device
from torch.utils.checkpoint import checkpoint

COUNT = 40_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    vkcompile.reset()


def ones(backend, *shape, dtype=torch.float32):
    return vkcompile.to_device(torch.ones(shape, dtype=dtype), backend=backend)


def normal_cdf(x):
    return (1 + (x / math.sqrt(2)).erf()) / 2


# Each draws, and maps what it drew to what should be uniform.
CONTINUOUS = {
    "rand_like": (torch.rand_like, lambda x: x),
    "randn_like": (torch.randn_like, normal_cdf),
    "uniform_": (lambda x: x.clone().uniform_(-3, 5), lambda x: (x + 3) / 8),
    "normal_": (lambda x: x.clone().normal_(2, 0.5), lambda x: normal_cdf((x - 2) * 2)),
    "exponential_": (lambda x: x.clone().exponential_(4), lambda x: 1 - (-4 * x).exp()),
}


@on_each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", CONTINUOUS)
def test_distributions_and_independence(backend, name, dtype):
    draw, to_uniform = CONTINUOUS[name]
    x = ones(backend, COUNT, dtype=dtype)
    with staying_on_the_device():
        draws = draw(x), draw(x)
    first, second = (to_uniform(each.cpu().double()) for each in draws)
    # Kolmogorov and Smirnov's statistic.
    gap = (first.sort().values - torch.linspace(0, 1, COUNT)).abs().max()
    assert gap < 2.3 / math.sqrt(COUNT)
    for other in (second, first.roll(1), first.roll(256)):
        assert torch.corrcoef(torch.stack([first, other]))[0, 1].abs() < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_rounding_never_reaches_the_upper_bound(dtype):
    x = ones("cpu", COUNT, dtype=dtype)
    assert 0.99 < torch.rand_like(x).max() < 1
    assert 10.9 < x.uniform_(10, 11).max() < 11


def assert_frequencies(hits, chances):
    error = (hits.cpu().double().mean(0) - chances).abs()
    assert (error <= 4.5 * (chances * (1 - chances) / len(hits)).sqrt()).all()


@on_each_device
def test_bernoulli_and_dropout(backend):
    chances = torch.tensor([0, 0.01, 0.5, 0.9, 1])
    x = ones(backend, COUNT, 5)
    assert_frequencies(torch.bernoulli(x * chances), chances)
    assert_frequencies(x.bool().bernoulli_(0.3), torch.tensor(0.3))
    dropped = vkcompile.compile(lambda x: F.dropout(x, 0.2), backend=backend)(x)
    assert dropped.unique().tolist() == [0, 1.25]
    assert_frequencies(dropped > 0, torch.tensor(0.8))


@on_each_device
def test_multinomial(backend):
    chances = torch.tensor([0, 0.5, 0.05, 0, 0.3, 0.15, 0])
    weights = vkcompile.to_device(chances * 7, backend=backend)
    rows = weights.repeat(4000, 1)
    with staying_on_the_device():
        many, single = weights.multinomial(COUNT, True), rows.multinomial(1)
        distinct = rows.multinomial(4)
    for drawn in (many, single[:, 0], distinct[:, 0]):
        assert_frequencies(F.one_hot(drawn.cpu(), 7), chances)
    assert (distinct.cpu().sort().values == torch.tensor([1, 2, 4, 5])).all()


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x.uniform_(2, 1),
        lambda x: x.normal_(0, -1),
        lambda x: x.exponential_(0),
        lambda x: x.bernoulli_(1.5),
        lambda x: (x * 2).bernoulli(),
        lambda x: (x * 0).multinomial(1),
        lambda x: (x * math.nan).multinomial(2, True),
        lambda x: x.multinomial(4),
        lambda x: torch.rand_like(x.long()),
    ],
)
def test_bad_parameters_raise_eagers_error(draw):
    with pytest.raises(RuntimeError) as wanted:
        draw(torch.ones(3))
    for function in (draw, vkcompile.compile(draw, backend="cpu")):
        with pytest.raises(RuntimeError) as got:
            function(ones("cpu", 3))
        assert str(got.value) == str(wanted.value)


def noisy(x):
    x = F.dropout(x, 0.3) + torch.rand_like(x) + F.dropout1d(x, 0.5)
    return F.dropout(x.t() + torch.empty_like(x.t()).normal_(), 0.5, inplace=True)


@on_each_device
def test_a_seed_gives_the_same_numbers_compiled_or_not(backend):
    x = ones(backend, 6, 50)
    compiled = vkcompile.compile(noisy, backend=backend, fullgraph=True)
    results = []
    for function, tensor in [(noisy, x), (compiled, x), (noisy, ones("cpu", 6, 50))]:
        torch.manual_seed(5)
        results.append(torch.stack([function(tensor), function(tensor)]).cpu())
    assert not torch.equal(*results[0])
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
    [graph] = json.loads(vkcompile.report().to_json())["graphs"]
    assert graph["host_ops"] == []


def test_host_tensors_and_explicit_generators_give_eagers_numbers():
    def with_generator(x):
        return x.uniform_(generator=torch.Generator().manual_seed(1))

    wanted = noisy(torch.ones(6, 50))
    torch.manual_seed(0)
    assert_same(vkcompile.compile(noisy, backend="cpu")(torch.ones(6, 50)), wanted)
    assert_same(with_generator(ones("cpu", 9)), with_generator(torch.ones(9)))


@on_each_device
@pytest.mark.parametrize("checkpointed", [False, True])
def test_the_gradient_uses_the_forward_mask(backend, checkpointed):
    drop = vkcompile.compile(lambda x: F.dropout(x * x, 0.5), backend=backend)
    x = ones(backend, 200).requires_grad_()
    for _ in range(2):
        result = checkpoint(drop, x, use_reentrant=False) if checkpointed else drop(x)
        [grad] = torch.autograd.grad(result.sum(), x)
        assert is_resident(grad) and 50 < grad.count_nonzero() < 150
        assert_same(grad, 2 * result.detach().cpu())


@pytest.mark.parametrize("compiled", [False, True])
def test_attention_drops_weights_on_the_device(compiled):
    def attend(x, values):
        return F.scaled_dot_product_attention(x, x, values, dropout_p=0.25)

    # Every weight is 1/100, and the values pass each one on by itself.
    x, values = ones("cpu", 2, 2, 100, 100), torch.eye(100).expand(2, 2, 100, 100)
    values = vkcompile.to_device(values, backend="cpu")
    with staying_on_the_device(up_to=16):
        weights = (vkcompile.compile(attend, backend="cpu") if compiled else attend)(x, values)
    assert_frequencies((weights > 0).view(-1, 1), torch.tensor(0.75))
    assert_same(weights.max(), torch.tensor(1 / 75))
    assert all(
        graph["host_ops"] == [] for graph in json.loads(vkcompile.report().to_json())["graphs"]
    )
