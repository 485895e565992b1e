"""Under real PyTorch, which is the oracle, nothing here is compiled."""

import json

import torch
import vkcompile
from functorch.experimental.control_flow import cond
from observe import observe
from torch import nn

IS_BUILTIN = "vkcompile" in torch.__version__
CASES = {}


def case(function):
    CASES[function.__name__] = function


def compile(function, **options):
    return torch.compile(function, **options) if IS_BUILTIN else function


def place(value):
    return vkcompile.to_device(value) if IS_BUILTIN else value


def ramp(*shape):
    return torch.linspace(-1, 2, torch.Size(shape).numel()).sin().reshape(shape)


def network():
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    model.load_state_dict({name: ramp(*each.shape) for name, each in model.state_dict().items()})
    return model


@case
def sizes_views_and_modes_are_one_graph():
    def work(x, cache):
        rows, columns = x.shape
        cache[1:, 0] += x.T.reshape(columns, rows).sum(1)[1:]
        with torch.no_grad(), torch.autocast("cpu"):
            low = x.round() @ x.round().T
        least = torch.finfo(x.dtype).min if x.dtype.is_floating_point else 0
        steps = torch.arange(rows, device=x.device) + torch.tensor([1])
        return cache[1:], low, x.masked_fill(x < 0, least).max(1).indices, steps, x.device.type

    work, cache = compile(work, fullgraph=True), torch.zeros(4, 2)
    return [work(ramp(rows, 4), cache) for rows in (2, 3, 5)], cache


@case
def breaks():
    def work(x):
        for _ in range(3):
            x = x[x > x.min()] * 2 if x.sum() > 0 else -x
            torch._dynamo.graph_break()
        return x.unique(), x.tolist(), x.sum().item() + 1

    return compile(work)(ramp(8))


@case
def an_error_in_the_data_changes_nothing_later():
    def work(x, index):
        x.add_(1)
        x[index].sum()
        x.add_(10)

    x = torch.zeros(3)
    try:
        compile(work)(x, torch.tensor([7]))
    except IndexError:
        return x


@case
def control_flow():
    def work(x):
        if not IS_BUILTIN:
            return x.sin() if x.sum() > 0 else x.cos()
        return cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    return [run(x) for run in (work, compile(work, fullgraph=True)) for x in (ramp(3), -ramp(3))]


class Clip(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sign()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0].abs() < 0.5)


@case
def derivatives():
    x = ramp(5).requires_grad_()
    y = compile(lambda x: ((x - x.tanh()).exp() * Clip.apply(x * 1)).sum())(x)
    (first,) = torch.autograd.grad(y, x, create_graph=True)
    first.sum().backward()
    return y, first, x.grad


def train(model, x, labels):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    forward, losses = compile(model, fullgraph=True), []
    for _ in range(4):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(forward(x), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses, list(model.parameters())


@case
def training():
    return train(network(), ramp(6, 4), torch.arange(6) % 3)


@case
def training_on_the_device():
    return train(*place([network(), ramp(6, 4), torch.arange(6) % 3]))


@case
def resident_memory_is_never_stale():
    base = ramp(6)
    x, tail = place([base, base[2:]])
    double = compile(lambda x: x.mul_(2))
    array = double(x).numpy()
    array[3] = 5
    double(x)
    seen = array.tolist()
    del array
    tail[0] = 1
    return seen, double(x).double().sum(), tail, x[x > 1], x.detach().clone().requires_grad_()


@case
def resident_weights_stay():
    model = compile(place(network()))
    with torch.no_grad():
        model(ramp(2, 4))
        if not IS_BUILTIN:
            return True
        before = vkcompile.memory_stats()
        (model(ramp(2, 4)) + 1).relu()
        return vkcompile.memory_stats() == before and before["resident_bytes"] > 0


@case
def a_seed_gives_the_same_numbers_compiled():
    def work(x):
        return nn.functional.dropout(x, 0.5) + torch.randn(8) + torch.randint(9, (8,))

    results = []
    for run in (work, compile(work)):
        torch.manual_seed(3)
        results.append(run(ramp(8)))
    return torch.allclose(*results)


@case
def kernels_ran_and_the_report_says_why_graphs_ended():
    if not IS_BUILTIN:
        return True, ["VK0003"]
    torch.compiler.reset()
    compile(lambda x: (x + 1).nonzero() * 2)(ramp(3))
    report = json.loads(vkcompile.report().to_json())
    return all(g["kernels"] for g in report["graphs"]), [each["id"] for each in report["breaks"]]


observe(CASES)
