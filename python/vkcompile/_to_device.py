"""`to_device` and `memory_stats`."""

import copy
import functools
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any, NamedTuple, TypedDict

import torch

from vkcompile import _backends, _engine, _resident, _resident_bypasses
from vkcompile import _resident_host as host
from vkcompile import _resident_memory as memory

DeviceTensor = _resident.DeviceTensor

_WIDEST_ELEMENT = 16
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
    host.latest_device = device
    mover = _Mover(device, value)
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
        if all(new is old for new, old in zip(items, value, strict=True)) and isinstance(
            value, tuple
        ):
            return value
        return getattr(value, "_make", type(value))(items)
    return value


def _refuse_if_distributed(module: torch.nn.Module) -> None:
    for each in module.modules():
        if isinstance(each, torch.nn.parallel.DistributedDataParallel) and not all(
            map(memory.is_resident, each.parameters())
        ):
            raise ValueError("call to_device() before DistributedDataParallel wraps the module")


class _Span(NamedTuple):
    """The bytes that a tensor reaches."""

    storage: int
    begin: int
    end: int


def _span(tensor: torch.Tensor) -> _Span:
    first, width = int(tensor.storage_offset()), tensor.element_size()
    reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return _Span(tensor.untyped_storage()._cdata, first * width, (first + reach + 1) * width)


def _shared_spans(tensors: Iterable[torch.Tensor]) -> dict[int, _Span]:
    """For each tensor that overlaps another, by its id, a span that holds them all."""
    groups: list[tuple[_Span, list[int]]] = []
    for span, key in sorted((_span(tensor), id(tensor)) for tensor in tensors):
        if groups and span.storage == (last := groups[-1][0]).storage and span.begin < last.end:
            groups[-1] = last._replace(end=max(last.end, span.end)), groups[-1][1]
        else:
            groups.append((span._replace(begin=span.begin - span.begin % _WIDEST_ELEMENT), []))
        groups[-1][1].append(key)
    return {key: span for span, keys in groups if len(keys) > 1 for key in keys}


class _Mover:
    """Moves each tensor once. Those that overlap in memory still do afterwards."""

    def __init__(self, device: _engine.Device, value: object) -> None:
        self._to_device = functools.partial(memory.to_device, device)
        # Keeps them alive, so that their ids stay theirs.
        self._found: dict[int, torch.Tensor] = {}
        _visit(value, self._note, self._note)
        plain = filter(memory.can_be_resident, self._found.values())
        self._spans = _shared_spans(tensor for tensor in plain if tensor.numel() > 0)
        self._moved: dict[int | _Span, torch.Tensor] = {}

    def _note(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_meta:
            raise ValueError("to_device() cannot move a tensor on the meta device: it has no data")
        return self._found.setdefault(id(tensor), tensor)

    def moved(self, tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) not in self._moved:
            self._moved[id(tensor)] = self._copy(tensor)
        return self._moved[id(tensor)]

    def move_parameter(self, parameter: torch.Tensor) -> None:
        data = self._copy(parameter)
        if data is not parameter:
            memory.replace_parameter(parameter, data.detach(), self._to_device)
        self._moved[id(parameter)] = parameter

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        span = self._spans.pop(id(tensor), None)
        if span is None or (tensor.requires_grad and torch.is_grad_enabled()):
            return self._to_device(tensor)
        if span not in self._moved:
            whole = memory.flat(tensor.untyped_storage(), torch.uint8)
            self._moved[span] = self._to_device(whole[span.begin : span.end])
        offset = (_span(tensor).begin - span.begin) // tensor.element_size()
        return memory.view_like(tensor, self._moved[span], offset)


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
        "host_ops": dict(host.op_counts),
    }
