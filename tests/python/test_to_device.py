"""What `to_device` moves, and what then stays on the device."""

import collections
import gc
import json

import pytest
import torch
import torch.nn.functional as F
import transformers
import vkcompile
from resident_harness import (
    assert_same,
    fresh,
    is_resident,
    on_each_device,
    small_net,
    staying_on_the_device,
)


@pytest.fixture(autouse=True)
def empty_report():
    vkcompile.reset()


@on_each_device
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.randn(()),
        lambda: torch.randn(0, 3),
        lambda: torch.randn(4, 6).t(),
        lambda: torch.randn(8, 6)[1::2, 2:],
        lambda: torch.randn(1, 3).expand(2, 3),
        lambda: torch.randn(5).bfloat16(),
        lambda: torch.randn(5) > 0,
        lambda: torch.randn(5, dtype=torch.complex64).conj(),
        lambda: torch.randn(5, dtype=torch.complex64).conj().imag,
        lambda: torch.arange(5).to(torch.uint16),
    ],
)
def test_a_tensor_is_copied(backend, make):
    plain = make()
    resident = vkcompile.to_device(plain, backend=backend)
    assert is_resident(resident) and resident.stride() == plain.clone().stride()
    assert vkcompile.to_device(resident, backend=backend) is resident
    assert torch.equal(resident.clone().cpu(), plain)


@on_each_device
def test_gradients_cross_both_ways(backend):
    plain = torch.randn(3, requires_grad=True)
    leaf = vkcompile.to_device(torch.ones(3), backend=backend).requires_grad_()
    (vkcompile.to_device(plain, backend=backend) * leaf).cpu().sum().backward()
    assert not is_resident(plain.grad) and is_resident(leaf.grad)
    assert_same(plain.grad, torch.ones(3))
    assert_same(leaf.grad, plain.detach())


def test_containers_keep_their_types_and_aliases():
    x = torch.zeros(2, 4)
    pair = collections.namedtuple("Pair", "first second")(x, "text")
    batch = transformers.BatchEncoding({"ids": x[1]})
    moved = vkcompile.to_device({"pair": pair, "more": [batch, (x, x.shape)]}, backend="cpu")
    assert type(moved["pair"]) is type(pair) and type(moved["more"][0]) is type(batch)
    assert moved["more"][1] == (moved["pair"].first, x.shape) and moved["pair"].second == "text"
    moved["more"][0]["ids"].add_(1)
    assert moved["pair"].first.tolist() == [[0] * 4, [1] * 4]
    assert not x.any() and not is_resident(batch["ids"])


def test_bad_arguments_change_nothing():
    with pytest.raises(TypeError, match="not str"):
        vkcompile.to_device("cuda", backend="cpu")
    with pytest.raises(ValueError, match="unknown backend"):
        vkcompile.to_device(torch.ones(1), backend="cuda")
    net = small_net().append(torch.nn.Linear(2, 2, device="meta"))
    with pytest.raises(ValueError, match="meta device"):
        vkcompile.to_device(net, backend="cpu")
    assert not any(map(is_resident, net.parameters()))


def test_the_eager_backend_moves_nothing():
    x = torch.ones(2)
    assert vkcompile.to_device(x, backend="eager") is x


@on_each_device
def test_a_module_moves_in_place_and_comes_back(backend):
    def train(move, move_back):
        net = small_net().append(torch.nn.BatchNorm1d(20))
        net[4].bias = net[3].bias
        parameters = list(net.parameters())
        seen = []
        parameters[0].tag = "mine"
        parameters[0].register_hook(lambda grad: seen.append("hook") or grad * 2)
        parameters[0].register_post_accumulate_grad_hook(lambda p: seen.append(p.tag))
        optimizer = torch.optim.SGD(parameters, lr=0.1, momentum=0.9)
        for change in (move, move_back, lambda net, optimizer: None):
            loss = net(torch.randn(4, 24)).cos().sum()
            loss.backward()
            optimizer.step()
            change(net, optimizer)
            assert all(now is before for now, before in zip(net.parameters(), parameters))
        assert {type(p) for p in parameters} == {torch.nn.Parameter}
        return seen, [*net.state_dict().values(), *(p.grad for p in parameters)]

    def move(net, optimizer):
        assert vkcompile.to_device((net, optimizer), backend=backend) == (net, optimizer)
        state = [each["momentum_buffer"] for each in optimizer.state.values()]
        grads = [p.grad for p in net.parameters()]
        assert all(map(is_resident, [*net.parameters(), *net.buffers(), *grads, *state]))

    seen, values = train(move, lambda net, optimizer: net.cpu())
    wanted_seen, wanted = train(*[lambda net, optimizer: None] * 2)
    assert seen == wanted_seen
    for got, each in zip(values, wanted, strict=True):
        assert_same(got, each, atol=1e-4, rtol=1e-4)


def test_a_backward_pass_from_before_the_move_reaches_the_parameters():
    net, twin, x = small_net(), small_net(), torch.randn(2, 24)
    loss = net(x).sum()
    vkcompile.to_device(net, backend="cpu")
    loss.backward()
    twin(x).sum().backward()
    for p, wanted in zip(net.parameters(), twin.parameters()):
        assert_same(p.grad, wanted.grad)


def test_converting_a_module_keeps_it_on_the_device():
    net = vkcompile.to_device(small_net(), backend="cpu").double().to(torch.device("cpu"))
    assert all(is_resident(p) and p.dtype is torch.float64 for p in net.parameters())


OPTIMIZERS = {
    "SGD": lambda p: torch.optim.SGD(p, lr=0.1, momentum=0.9, nesterov=True, weight_decay=0.1),
    "AdamW": lambda p: torch.optim.AdamW(p, amsgrad=True),
    "AdamW foreach": lambda p: torch.optim.AdamW(p, foreach=True),
    "AdamW fused": lambda p: torch.optim.AdamW(p, fused=True, amsgrad=True),
    "Adam fused": lambda p: torch.optim.Adam(p, fused=True, weight_decay=0.1, maximize=True),
    "RMSprop": lambda p: torch.optim.RMSprop(p, centered=True, momentum=0.5),
    "Adagrad": torch.optim.Adagrad,
    "Adadelta": torch.optim.Adadelta,
    "Adamax": torch.optim.Adamax,
    "NAdam": torch.optim.NAdam,
    "RAdam": torch.optim.RAdam,
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_uncompiled_training_copies_no_weight(name):
    def train(net, x, labels):
        optimizer = OPTIMIZERS[name](net.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            for half in (slice(0, 2), slice(2, 4)):
                F.cross_entropy(net(x)[half], labels[half]).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 0.5)
            optimizer.step()
        return list(net.parameters())

    x, labels = torch.randn(4, 24), torch.tensor([3, 0, 19, 7])
    moved = vkcompile.to_device((small_net(), x, labels), backend="cpu")
    # Python's scalars pass as tensors of one element.
    with staying_on_the_device(up_to=400):
        trained = train(*moved)
    for got, wanted in zip(trained, train(small_net(), x, labels)):
        assert_same(got, wanted, atol=1e-4, rtol=1e-3)
        assert (got._version > 0) == (wanted._version > 1)


@on_each_device
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1, ::2].sum() + x.diagonal().sum() + x.t().reshape(-1)[3:].sum(),
        lambda x: x[:1].expand(3, 4).sum() + x.unbind()[2].sum() + x.split(3, 1)[0].sum(),
        lambda x: x.as_strided((2, 2), (1, 5), 1).sum(),
        lambda x: (y := x * 1, y[1:, 0].mul_(3))[0].sum(),
        lambda x: x[x.detach().argmax(1)].sum() + x[:, x.detach().argmin(1)].sum(),
    ],
)
def test_gradients_of_views_stay_on_the_device(backend, view):
    plain, resident = (x.requires_grad_() for x in fresh(backend, 4, 4))
    with staying_on_the_device(up_to=64):
        view(resident).backward()
    view(plain).backward()
    assert is_resident(resident.grad)
    assert_same(resident.grad, plain.grad)


@on_each_device
def test_versions_and_errors_are_eagers(backend):
    def observe(x):
        x = x.clone()
        view = x[0]
        x.add_(1), view.mul_(2), x.nextafter_(x), torch._foreach_add_([x], 1)
        torch.add(x, 1, out=x)
        messages = []
        for fails in (lambda: x + x[:, :3], lambda: x[x.long() + 99], lambda: x.long().div_(0.5)):
            with pytest.raises((RuntimeError, IndexError)) as caught:
                fails()
            messages.append(str(caught.value))
        return x._version, view._version, messages

    plain, resident = fresh(backend, 3, 4)
    assert observe(resident) == observe(plain)


@on_each_device
def test_inference_mode(backend):
    x, resident = fresh(backend, 2, 24)
    net = small_net()
    wanted = net(x).softmax(-1).reshape(-1)[3:].mul(2).detach()
    with torch.inference_mode():
        vkcompile.to_device(net, backend=backend)
        with staying_on_the_device():
            result = net(resident).softmax(-1).reshape(-1)[3:].mul_(2)
    assert result.is_inference() and not net[0].weight.is_inference()
    assert_same(result + 0, wanted)


def tiny_gpt():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=500, n_embd=16, n_layer=1, n_head=2, bos_token_id=1, eos_token_id=1
    )
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.mark.parametrize(
    "options", [{}, {"repetition_penalty": 1.5}, {"do_sample": True, "top_k": 1, "top_p": 0.9}]
)
def test_generate_moves_only_tokens(options):
    ids = torch.tensor([[5, 7, 9], [4, 8, 2]])
    wanted = tiny_gpt().generate(ids, max_new_tokens=4, pad_token_id=0, **options)
    model, ids = vkcompile.to_device((tiny_gpt(), ids), backend="cpu")
    # One step's logits are 4,000 bytes.
    with staying_on_the_device(up_to=2000):
        result = model.generate(ids, max_new_tokens=4, pad_token_id=0, **options)
    assert_same(result, wanted)


@on_each_device
def test_compiled_code_copies_nothing_and_does_not_break(backend):
    def f(net, x):
        y = net(x.to(x.device).to(torch.float32)) - net[0].weight.data[0, 0]
        return F.relu(y, inplace=True), isinstance(net[0].weight, torch.nn.Parameter)

    x, resident = fresh(backend, 2, 24)
    net = vkcompile.to_device(small_net(), backend=backend)
    with staying_on_the_device(), torch.no_grad():
        result, is_parameter = vkcompile.compile(f, backend=backend, fullgraph=True)(net, resident)
    assert is_resident(result) and is_parameter
    assert_same(result, f(small_net(), x)[0].detach())
    [graph] = json.loads(vkcompile.report().to_json())["graphs"]
    assert graph["bytes_to_device"] == graph["bytes_to_host"] == 0 and graph["kernels"] > 0


@pytest.mark.parametrize("compiled_for", ["cpu", "eager"])
def test_returning_to_the_host_is_no_break(compiled_for):
    f = vkcompile.compile(lambda x: (x * x)[:, -1].cpu(), backend=compiled_for, fullgraph=True)
    plain, resident = fresh("cpu", 3, 4)
    result = f(resident.requires_grad_())
    assert type(result) is torch.Tensor
    assert_same(result, (plain * plain)[:, -1])
    result.sum().backward()
    assert_same(resident.grad, F.pad(2 * plain[:, -1:], (3, 0)))


@on_each_device
@pytest.mark.parametrize("compiled_for", ["cpu", "vulkan", "eager"])
def test_any_backend_takes_any_devices_tensors(backend, compiled_for):
    def f(x, y):
        x[0] += y[1]
        z = (x @ y.t()).lgamma()
        return z.cpu(), z.tolist(), (z + 1).numpy(), f"{z.sum():.2f}", z.to("cpu") * 2

    (x, resident), y = fresh(backend, 3, 4), torch.randn(3, 4)
    compiled = vkcompile.compile(f, backend=compiled_for)
    for _ in range(2):
        got, wanted = compiled(resident, y), f(x, y)
        assert [type(each) for each in got] == [type(each) for each in wanted]
        assert got[3] == wanted[3]
        torch.testing.assert_close(got[:3] + got[4:], wanted[:3] + wanted[4:], atol=1e-4, rtol=1e-4)
        assert_same(resident, x)


def test_printing_and_numbers_are_no_breaks(capsys):
    def f(x, weight):
        y = x * 2
        print(x, y, f"{y[0, 0]:.2f} {y[0]}", str([y[1]]), float(y[0, 1]), "{:.1f}".format(y[1, 1]))
        print(f"{weight!r} {(weight * y).sum():.3f}")
        x.add_(1)
        x.data -= 3
        return y / y.max().item()

    plain, resident = fresh("cpu", 2, 3)
    plain_weight, weight = map(torch.nn.Parameter, fresh("cpu", 3))
    wanted, text = f(plain, plain_weight), capsys.readouterr().out
    assert_same(vkcompile.compile(f, backend="cpu", fullgraph=True)(resident, weight), wanted)
    assert capsys.readouterr().out == text
    assert_same(resident, plain)


def test_two_devices_mix():
    (a, on_cpu), (b, on_vulkan) = fresh("cpu", 5), fresh("vulkan", 5)
    assert_same(on_cpu.add_(on_vulkan) * on_vulkan.sub_(on_cpu), a.add_(b) * b.sub_(a))
    assert_same(vkcompile.to_device(on_cpu, backend="vulkan") + 1, a + 1)


def test_the_report_shows_copies_and_points_to_to_device():
    f = vkcompile.compile(lambda x: x.sum(0), backend="vulkan")
    f(torch.ones(512, 1024))
    early = vkcompile.report()
    f(torch.ones(512, 1024))
    [graph] = json.loads(vkcompile.report().to_json())["graphs"]
    assert (graph["bytes_to_device"], graph["bytes_to_host"]) == (2 * 2**21, 2 * 4096)
    assert "each run moves 2.0 MiB to the device and 4.0 KiB back" in str(early)
    assert "vkcompile.to_device" in str(early)
    vkcompile.reset()
    f(vkcompile.to_device(torch.ones(512, 1024), backend="vulkan"))
    assert "copies" not in vkcompile.report().to_text(verbose=True)


def test_ops_on_the_host_are_counted():
    _, x = fresh("cpu", 10)
    before = vkcompile.memory_stats()
    result = x.nextafter(x) + 1
    after = vkcompile.memory_stats()
    assert is_resident(result)
    assert after["host_ops"]["nextafter"] == before["host_ops"].get("nextafter", 0) + 1
    assert after["downloaded_bytes"] - before["downloaded_bytes"] == 40
    assert after["uploaded_bytes"] - before["uploaded_bytes"] == 40


@on_each_device
def test_memory_is_given_back_without_the_collector(backend):
    def held():
        stats = vkcompile.memory_stats()
        return stats["allocated_bytes"], stats["resident_bytes"]

    step = vkcompile.compile(lambda x: (x + 1).sin()[1:], backend=backend)
    _, x = fresh(backend, 64)

    def call():
        return (step(x) * 2).numpy()

    call()
    gc.collect()
    gc.disable()
    try:
        before = held()
        for _ in range(300):
            call()
        assert held() == before
        x = None
        assert held() == (before[0] - 256, before[1] - 256)
    finally:
        gc.enable()
