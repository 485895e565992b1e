"""Whole training steps with AdamW, on the Vulkan device and in eager PyTorch."""

import copy
import time
from collections.abc import Callable, Iterator

import torch
import vkcompile
from timing import Row, best_time
from torch import nn

CHECKED_STEPS = 3
TOLERANCE = 1e-3


def make_step(model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> Callable[[], float]:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> float:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def compare(name: str, model: nn.Module, inputs: torch.Tensor, targets: torch.Tensor) -> Row:
    vkcompile.reset()
    resident = vkcompile.to_device(copy.deepcopy(model), backend="vulkan")
    ours = vkcompile.compile(make_step(resident, inputs, targets), backend="vulkan", fullgraph=True)
    eager = make_step(model, inputs, targets)
    start = time.perf_counter()
    losses = [ours() for _ in range(CHECKED_STEPS)]
    first = time.perf_counter() - start
    expected = [eager() for _ in range(CHECKED_STEPS)]
    torch.testing.assert_close(losses, expected, rtol=TOLERANCE, atol=0)
    detail = f"eager {best_time(eager) * 1e3:.1f} ms, first {CHECKED_STEPS} steps {first:.1f} s"
    return Row(name, best_time(ours), detail)


def perceptron() -> Row:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    return compare("Small perceptron", model, torch.randn(32, 64), torch.randint(10, (32,)))


def transformer() -> Row:
    layers = [
        nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True) for _ in range(4)
    ]
    model = nn.Sequential(nn.Embedding(1000, 256), *layers, nn.Linear(256, 1000))
    tokens = torch.randint(1000, (8, 128))
    return compare("4-layer transformer", model, tokens, tokens.roll(-1, 1).flatten())


def convolutional() -> Row:
    layers: list[nn.Module] = []
    for before, after in [(3, 32), (32, 64), (64, 128)]:
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 10))
    return compare("3-layer CNN", model, torch.randn(32, 3, 32, 32), torch.randint(10, (32,)))


def rows() -> Iterator[Row]:
    torch.manual_seed(0)
    for task in (perceptron, transformer, convolutional):
        yield task()
