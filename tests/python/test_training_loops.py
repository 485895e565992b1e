"""Whole training steps: forward, backward, clipping, the optimizer and its scheduler."""

import concurrent.futures
import functools
import subprocess
import sys

import cli_harness
import model_zoo
import pytest
import torch
import vkcompile
from oracle import report
from torch import nn, optim

STEPS = 50


def perceptron():
    layers = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    return layers, torch.randn(4, 6, 4), torch.randint(3, (4, 6))


def convolutional():
    layers = nn.Sequential(
        nn.Conv2d(3, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 3),
    )
    return layers, torch.randn(4, 6, 3, 8, 8), torch.randint(3, (4, 6))


class NextToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.model, _ = model_zoo.build("llama", num_hidden_layers=1)

    def forward(self, tokens):
        return self.model(tokens, use_cache=False).logits.transpose(1, 2)


def transformer():
    tokens = torch.stack([model_zoo.tokens() for _ in range(4)])
    return NextToken().train(), tokens, tokens.roll(-1, 2)


def step(model, optimizer, scheduler, inputs, targets):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), targets)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    scheduler.step()
    return loss


def train(task, make_optimizer, steps, run=step, place=lambda module: module):
    """Yields the loss of each step."""
    torch.manual_seed(0)
    model, inputs, targets = task()
    optimizer = make_optimizer(place(model).parameters(), lr=0.01)
    scheduler = optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    for index in range(steps):
        yield run(model, optimizer, scheduler, inputs[index % 4], targets[index % 4]).item()


def compiled_step(backend):
    vkcompile.reset()
    return vkcompile.compile(step, backend=backend, fullgraph=True)


def assert_on_the_device():
    assert report()["uncompiled"] == []
    assert [(g["host_reason"], g["host_ops"]) for g in report()["graphs"]] == [("", [])] * len(
        report()["graphs"]
    )


@pytest.mark.parametrize("flavour", ["default", "foreach", "fused"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        (optim.SGD, {"momentum": 0.5, "dampening": 0.2, "maximize": True}),
        (optim.Adam, {"amsgrad": True, "weight_decay": 0.1, "betas": (0.8, 0.5)}),
        (optim.AdamW, {}),
    ],
)
def test_optimizers_are_traced_only_in_the_first_steps(kind, options, flavour):
    make = functools.partial(kind, **options, **({} if flavour == "default" else {flavour: True}))
    losses, graphs = [], []
    for loss in train(perceptron, make, 8, compiled_step("cpu")):
        losses.append(loss)
        graphs.append(len(report()["graphs"]))
    assert losses == pytest.approx(list(train(perceptron, make, 8)), rel=1e-4)
    assert graphs[1] == graphs[-1]
    assert_on_the_device()


@pytest.mark.parametrize("task", [transformer, convolutional])
def test_fifty_steps_with_the_weights_on_the_device(task):
    place = functools.partial(vkcompile.to_device, backend="vulkan")
    losses, memory, downloads = [], [], []
    for loss in train(task, optim.AdamW, STEPS, compiled_step("vulkan"), place):
        losses.append(loss)
        stats = vkcompile.memory_stats()
        memory.append(stats["allocated_bytes"])
        in_graphs = sum(graph["bytes_to_host"] for graph in report()["graphs"])
        downloads.append(stats["downloaded_bytes"] + in_graphs)
    assert losses == pytest.approx(list(train(task, optim.AdamW, STEPS)), rel=1e-3)
    assert losses[-1] < losses[1]
    assert_on_the_device()
    assert max(memory[3:]) <= memory[2]
    floats = 1 + len(list(task()[0].parameters()))  # the loss, and the optimizer's step counters
    assert downloads[-1] - downloads[0] <= 4 * floats * (STEPS - 1)


def test_an_optimizer_over_many_shapes_is_one_graph():
    weights = [torch.ones(size, requires_grad=True) for size in range(1, 301)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    vkcompile.reset()
    update = vkcompile.compile(optim.AdamW(weights).step, backend="eager")
    for _ in range(3):
        update()
    assert [graph["runs"] for graph in report()["graphs"]] == [1, 2]


DATA_PARALLEL = """
    import sys

    import torch
    import torch.distributed as distributed
    import vkcompile
    from torch import nn
    from torch.nn.parallel import DistributedDataParallel

    def compile(target):
        return vkcompile.compile(target, backend="vulkan")

    def step(model, optimizer, x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    def train(inner=lambda each: each, outer=lambda each: each, run=step):
        torch.manual_seed(0)
        layers = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
        model = outer(DistributedDataParallel(inner(layers)))
        optimizer = torch.optim.SGD(layers.parameters(), 0.1, momentum=0.9)
        torch.manual_seed(1 + rank)
        vkcompile.reset()
        for _ in range(4):
            run(model, optimizer, torch.randn(3, 4))
        return nn.utils.parameters_to_vector(layers.parameters())

    rank = int(sys.argv[1])
    store = distributed.FileStore("store", 2)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    expected = train()
    for way in ({"inner": compile}, {"outer": compile}, {"run": compile(step)}):
        weights = train(**way)
        torch.testing.assert_close(weights, expected)
        assert any(graph["backward_runs"] for graph in vkcompile.report()._data["graphs"])
    print(weights.tolist())
    distributed.destroy_process_group()
"""


def test_two_processes_under_distributed_data_parallel(tmp_path):
    program = cli_harness.write(tmp_path, DATA_PARALLEL)

    def run(rank):
        options = {"capture_output": True, "timeout": 120, "env": {"GLOO_SOCKET_IFNAME": "lo"}}
        return cli_harness.python(tmp_path, program, rank, **options)

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        first, second = pool.map(run, "01")
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert first.stdout == second.stdout


def test_a_step_compiles_after_torchdynamo_has_patched_the_optimizers(tmp_path):
    program = tmp_path / "program.py"
    program.write_text("""
import torch, vkcompile
torch.compile(torch.sin, backend="eager")(torch.ones(2))
weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.AdamW([weight], lr=0.5, weight_decay=0)

@vkcompile.compile(backend="cpu", fullgraph=True)
def step():
    weight.sum().backward()
    optimizer.step()

step()
torch.testing.assert_close(weight, torch.full((2,), 0.5))
""")
    subprocess.run([sys.executable, program], check=True)
