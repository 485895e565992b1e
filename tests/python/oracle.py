"""Compares compiled code with the same code run plainly."""

import collections
import collections.abc
import json

import torch
import vkcompile


def observed(value):
    """A value as data that compares equal only if types, order and contents all agree."""
    if isinstance(value, torch.Tensor):
        return Approximately(value)
    if isinstance(value, dict):
        return type(value), [(observed(k), observed(v)) for k, v in value.items()]
    if isinstance(value, list | tuple | set | collections.deque | collections.abc.Iterator):
        return value.__class__, [observed(item) for item in value]
    return type(value), repr(value)


class Approximately:
    def __init__(self, tensor):
        self.tensor = tensor.detach().clone()
        self.facts = tensor.dtype, tensor.shape, tensor.requires_grad

    def __eq__(self, other):
        return (
            isinstance(other, Approximately)
            and self.facts == other.facts
            and torch.allclose(self.tensor, other.tensor, 1e-4, 1e-5, equal_nan=True)
        )

    def __repr__(self):
        return f"{self.tensor} {self.facts}"


def ramp(*shape):
    return torch.linspace(-1, 1, torch.Size(shape or (4,)).numel()).reshape(shape or (4,))


def report():
    return json.loads(vkcompile.report().to_json())


def reasons():
    return [f"{entry['file']}:{entry['line']}: {entry['reason']}" for entry in report()["breaks"]]
