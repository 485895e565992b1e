"""`to_device` and `memory_stats`."""

import collections
import copy
import functools
from collections.abc import Callable, MutableMapping
from typing import Any, TypedDict

import torch

from vkcompile import _backends, _engine, _resident, _resident_bypasses
from vkcompile import _resident_dispatch as dispatch
from vkcompile import _resident_memory as memory

DeviceTensor = _resident.DeviceTensor

_MOVABLE = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer, list, tuple, MutableMapping)


def to_device[T](value: T, *, backend: str = "auto") -> T:
    """Keeps tensors on the device that `compile` would choose, across calls and graph breaks.

    A tensor is copied. A module or an optimizer is changed in place. A list, tuple or dict is
    copied with its contents moved. With the `eager` backend, `value` is returned as it is.
    """
    if not isinstance(value, _MOVABLE):
        raise TypeError(
            "to_device() needs a tensor, a module, an optimizer, or a list, tuple or dict of them,"
            f" not {type(value).__name__}"
        )
    device = _backends.open_named(backend).device
    if device is None:
        return value
    _resident_bypasses.close()
    dispatch.latest_device = device
    mover = _Mover(device)
    _visit(value, mover.note, mover.note)
    result: T = _visit(value, mover.moved, mover.move_parameter)
    return result


def _visit(value: Any, change: memory.Move, change_parameter: Callable[[Any], Any]) -> Any:
    visit = functools.partial(_visit, change=change, change_parameter=change_parameter)
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, torch.nn.Module):
        _refuse_if_distributed(value)
        with torch.inference_mode(False), torch.no_grad():
            for parameter in value.parameters():
                change_parameter(parameter)
            for module in value.modules():
                module._buffers.update(visit(module._buffers))
    elif isinstance(value, torch.optim.Optimizer):
        for state in value.state.values():
            # The optimizers read their step counts in Python.
            state.update({name: visit(item) for name, item in state.items() if name != "step"})
    elif isinstance(value, MutableMapping):
        result = copy.copy(value)
        for key, item in value.items():
            result[key] = visit(item)
        return result
    elif isinstance(value, list | tuple):
        items = [visit(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)) and isinstance(value, tuple):
            return value
        return getattr(value, "_make", type(value))(items)
    return value


def _refuse_if_distributed(module: torch.nn.Module) -> None:
    for each in module.modules():
        if isinstance(each, torch.nn.parallel.DistributedDataParallel) and not all(
            map(memory.is_resident, each.parameters())
        ):
            raise ValueError("call to_device() before DistributedDataParallel wraps the module")


class _Mover:
    """Moves each tensor once, and keeps those that share a storage in one."""

    def __init__(self, device: _engine.Device) -> None:
        self._device = device
        self._sharers: dict[int, dict[int, torch.Tensor]] = collections.defaultdict(dict)
        self._storages: dict[int, tuple[torch.Tensor, int]] = {}
        self._moved: dict[int, torch.Tensor] = {}

    def note(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_meta:
            raise ValueError("to_device() cannot move a tensor on the meta device: it has no data")
        if memory.can_be_resident(tensor) and tensor.numel() > 0:
            self._sharers[tensor.untyped_storage()._cdata][id(tensor)] = tensor
        return tensor

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._moved:
            self._moved[id(tensor)] = self._copy(tensor)
        return self._moved[id(tensor)]

    def move_parameter(self, parameter: torch.nn.Parameter) -> None:
        data = self.moved(parameter)
        if data is not parameter:
            move = functools.partial(memory.to_device, self._device)
            memory.replace_parameter(parameter, data.detach(), move)
            self._moved[id(parameter)] = parameter

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        has_gradient = tensor.requires_grad and torch.is_grad_enabled()
        if has_gradient or not memory.can_be_resident(tensor):
            return memory.to_device(self._device, tensor)
        storage = tensor.untyped_storage()
        key = storage._cdata
        sharers = self._sharers[key]
        if len(sharers) < 2 or id(tensor) not in sharers:
            return memory.to_device(self._device, tensor)
        if key not in self._storages:
            spans = [_span(each) for each in sharers.values()]
            begin = min(spans)[0] // 16 * 16
            whole = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)
            part = whole[begin : max(end for _, end in spans)]
            self._storages[key] = memory.to_device(self._device, part), begin
        shared, begin = self._storages[key]
        return memory.view_like(tensor, shared, (_span(tensor)[0] - begin) // tensor.element_size())


def _span(tensor: torch.Tensor) -> tuple[int, int]:
    """The bytes of its storage that a tensor reaches."""
    first = int(tensor.storage_offset())
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return first * tensor.element_size(), (first + reach + 1) * tensor.element_size()


class MemoryStats(TypedDict):
    allocated_bytes: int
    resident_bytes: int
    uploaded_bytes: int
    downloaded_bytes: int
    host_ops: dict[str, int]


def memory_stats() -> MemoryStats:
    """The device memory in use, and what resident tensors have cost since the process began."""
    resident, uploaded, downloaded = _engine.resident_totals()
    return {
        "allocated_bytes": sum(device.allocated_bytes for device in _backends.open_devices),
        "resident_bytes": resident,
        "uploaded_bytes": uploaded,
        "downloaded_bytes": downloaded,
        "host_ops": dict(dispatch.host_ops),
    }
