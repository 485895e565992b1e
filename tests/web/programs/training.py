"""Trains across graph breaks, and computes with what WebGPU or 32 bits could get wrong."""

import sys

sys.path.insert(0, "python/builtin_programs")

import torch
from observe import observe


@torch.compile
def loss_of(weight, x, target):
    hidden = (x @ weight).tanh()
    if hidden.sum().item() > 0:
        hidden = hidden * 2
    return (hidden.softmax(1) - target).pow(2).mean()


def train():
    weight = torch.linspace(-1, 2, 12).reshape(4, 3).requires_grad_()
    x, target = torch.linspace(-2, 3, 20).reshape(5, 4).sin(), torch.eye(5, 3)
    losses = []
    for _ in range(4):
        loss = loss_of(weight, x, target)
        loss.backward()
        with torch.no_grad():
            weight -= weight.grad
        weight.grad = None
        losses.append(loss.item())
    return losses, weight


@torch.compile
def special_values(x, whole):
    large = whole * 3_000_000_007 + 2**40
    return x.log(), x != x, x.max(), x * 0, large // 7, large.argmax(), (x > 0) & (whole < 2)


@torch.compile
def many_buffers(*parts):
    return sum(part * weight for weight, part in enumerate(parts))


observe(
    {
        "train": train,
        "special_values": lambda: special_values(
            torch.tensor([-1.0, 0.0, 2.0, float("inf"), float("nan")]), torch.arange(5) - 2
        ),
        "many_buffers": lambda: many_buffers(*(torch.full((3,), i / 8) for i in range(80))),
        "float64": lambda: torch.compile(lambda x: (x.double() / 3).float() + 1)(torch.ones(2)),
    }
)
