"""Takes the place of the modules that keep real PyTorch's tensors on a device.

In the built-in torch it is the memory that is resident, so a tensor of any class may be.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch._subset import unsupported
from torch.random import next_seed

from vkcompile import _engine
from vkcompile._engine import builtin as core

__all__ = ["next_seed"]

type Move = Callable[[torch.Tensor], torch.Tensor]

DeviceTensor = torch.Tensor
is_resident = core.is_resident
# No op on a resident tensor is left to PyTorch, and none goes around the device.
op_counts: dict[str, int] = {}


def close() -> None:
    pass


class _Distributed:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise unsupported("DistributedDataParallel")


vars(torch.nn)["parallel"] = SimpleNamespace(DistributedDataParallel=_Distributed)


def text_of(tensor: torch.Tensor) -> str:
    return repr(tensor)


def can_be_resident(tensor: torch.Tensor) -> bool:
    return not is_resident(tensor)


def to_device(device: _engine.Device, tensor: torch.Tensor) -> torch.Tensor:
    if _engine.device_of(tensor) is device:
        return tensor
    return _engine.allocate_like(device, torch.empty_like(tensor)).copy_(tensor)


def replace_parameter(parameter: torch.Tensor, data: torch.Tensor, move: Move) -> None:
    parameter.data = data
    if parameter.grad is not None:
        parameter.grad = move(parameter.grad)


def flat(storage: Any, dtype: torch.dtype) -> torch.Tensor:
    return storage._bytes.view(dtype)


def view_like(tensor: torch.Tensor, memory: torch.Tensor, offset: int) -> torch.Tensor:
    start = core.byte_offset(memory) + offset * tensor.itemsize
    return core.restride(memory, tensor.dtype._number, tensor.shape, tensor.stride(), start)
