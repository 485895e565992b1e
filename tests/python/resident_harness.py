"""What the tests of resident tensors share."""

import contextlib
from collections import Counter

import pytest
import torch
import vkcompile

on_each_device = pytest.mark.parametrize("backend", ["cpu", "vulkan"])


def is_resident(tensor):
    return type(tensor) is vkcompile.DeviceTensor


def fresh(backend, *shape):
    """Equal plain and resident tensors. The host's copy of the second has never held the values."""
    plain = torch.randn(shape)
    return plain, vkcompile.to_device(-plain, backend=backend).neg_()


def assert_same(resident, plain, **tolerances):
    if isinstance(plain, torch.Tensor):
        resident = resident.cpu()
        assert not is_resident(resident)
    torch.testing.assert_close(resident, plain, **tolerances)


@contextlib.contextmanager
def staying_on_the_device(up_to=0):
    """No op within runs on the host, and no more than `up_to` bytes cross either way."""
    before = vkcompile.memory_stats()
    yield
    after = vkcompile.memory_stats()
    on_host = Counter(after["host_ops"]) - Counter(before["host_ops"])
    moved = [after[key] - before[key] for key in ("uploaded_bytes", "downloaded_bytes")]
    assert not on_host and max(moved) <= up_to, (on_host, moved)


def small_net():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.Linear(24, 32), torch.nn.LayerNorm(32), torch.nn.GELU(), torch.nn.Linear(32, 20)
    )
