"""Inputs that do not depend on torch's generator, and results as plain data."""

import math
import random

import torch
from torch import nn
from torch.nn import functional as F

numbers = random.Random(0)


def data(*shape, low=-2.0, high=2.0):
    return torch.tensor([numbers.uniform(low, high) for _ in range(math.prod(shape))]).view(shape)


def x(*shape, **bounds):
    return data(*shape, **bounds).clone().requires_grad_()


def unit(*shape):
    return data(*shape, low=0.1, high=0.9)


def labels(count, *shape):
    return torch.tensor([numbers.randrange(count) for _ in range(math.prod(shape))]).view(shape)


def signs(*shape):
    return data(*shape).sign()


def hiding(*shape):
    """A mask that leaves every row's first place visible."""
    return (data(*shape) > 1) & (torch.arange(shape[-1]) > 0)


def filled(module):
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.copy_(data(*parameter.shape, low=-0.6, high=0.6))
    return module


def evaluate(source):
    return eval(source, globals() | {"nn": nn, "F": F})


def plain(value):
    if isinstance(value, torch.Tensor):
        kind = f"{value.dtype} {tuple(value.shape)} requires_grad={value.requires_grad}"
        return {"tensor": kind, "values": value.tolist()}
    if isinstance(value, dict):
        return [[str(key), plain(item)] for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, (int, float, str)) else repr(value)


def difference(got, wanted, path="result"):
    """Where two plain results first differ, or None."""
    if isinstance(got, dict) and isinstance(wanted, dict):
        got, wanted = list(got.values()), list(wanted.values())
    if isinstance(got, list) and isinstance(wanted, list) and len(got) == len(wanted):
        found = (difference(*pair, f"{path}[{i}]") for i, pair in enumerate(zip(got, wanted)))
        return next(filter(None, found), None)
    if isinstance(got, float) and isinstance(wanted, float):
        is_same = math.isclose(got, wanted, rel_tol=2e-4, abs_tol=2e-5) or str(got) == str(wanted)
    else:
        is_same = got == wanted
    return None if is_same else f"{path} is\n{got}\nand PyTorch's is\n{wanted}"
