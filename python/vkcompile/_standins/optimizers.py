"""The native parts of an optimizer's step: its profiler range, grouping and fused updates."""

from typing import Any

import torch

from vkcompile._engine import BREAK_KINDS
from vkcompile._standins.intrinsics import (
    OPAQUE,
    RAISES,
    assemble,
    exact_type,
    guarded,
    hand_off,
    untraced,
)
from vkcompile._standins.pytorch import any_overrides, is_plain_tensor
from vkcompile._standins.registry import Function, replaces

_UNKNOWN = BREAK_KINDS["UnknownTensorOp"]
_PRECISE = (torch.float32, torch.float64)
_core: Any = torch._C
_is_profiling = _core._autograd._profiler_enabled


def _start_range(name: str, args: str | None) -> Any:
    return torch.ops.profiler._record_function_enter_new(name, args)


def enter_range(original: Function, self: Any) -> Any:
    """A profiler's range has to hold the work that it names. With no profiler it does nothing."""
    if guarded(_is_profiling):
        return hand_off(original, self)
    if type(self.name) is not str or not (self.args is None or type(self.args) is str):
        return untraced(RAISES, original, self)
    self.record = assemble(torch.ScriptObject, _start_range, (self.name, self.args))
    return self


def exit_range(original: Function, self: Any, *exception: Any) -> Any:
    return hand_off(original, self, *exception) if guarded(_is_profiling) else None


_group_natively = _core._group_tensors_by_device_and_dtype


@replaces(_group_natively)
def _group(lists: Any, with_indices: bool, /) -> Any:
    """Groups lists of tensors by the device and dtype of the first list's."""
    groups: dict[Any, Any] = {}
    fits = lists and lists[0] and all([len(each) in (0, len(lists[0])) for each in lists])
    for index, first in enumerate(lists[0] if fits else ()):
        row = [each[index] for each in lists if each]
        if first is None or not all([other is None or _goes_with(first, other) for other in row]):
            fits = False
            break
        columns, indices = groups.setdefault((first.device, first.dtype), ([[] for _ in lists], []))
        for column, each in zip(columns, lists, strict=True):
            column += each[index : index + 1]
        if with_indices:
            indices.append(index)
    return groups if fits else untraced(OPAQUE, _group_natively, lists, with_indices)


def _goes_with(first: torch.Tensor, other: torch.Tensor) -> bool:
    return other.device == first.device and (other.dtype is first.dtype or other.dtype in _PRECISE)


def _is_plain_step(lists: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Whether a step has no loss scaling, and computes in its tensors' own precision."""
    if options.get("grad_scale") is not None or options.get("found_inf") is not None:
        return False
    if torch.is_grad_enabled() or exact_type(options["lr"]) not in (int, float):
        return False
    tensors = [tensor for each in lists for tensor in each]
    return (
        all([len(each) in (0, len(lists[0])) for each in lists])
        and not any_overrides(tensors)
        and all([is_plain_tensor(tensor) and tensor.dtype in _PRECISE for tensor in tensors])
    )


def _unversioned(lists: tuple[Any, ...]) -> list[list[torch.Tensor]]:
    """A fused step leaves the version counters alone."""
    return [[tensor.data for tensor in each] for each in lists]


def _register_fused_adam(native: Function, decouples_decay: bool) -> None:
    @replaces(native)
    def step(*lists: Any, **options: Any) -> Any:
        if not _is_plain_step(lists, options):
            return untraced(_UNKNOWN, native, *lists, **options)
        rate, decay, beta1, beta2 = [options[k] for k in ("lr", "weight_decay", "beta1", "beta2")]
        weights, gradients, means, squares, peaks, counts = _unversioned(lists)
        for index, weight in enumerate(weights):
            gradient = -gradients[index] if options["maximize"] else gradients[index]
            if decay and decouples_decay:
                weight.mul_(1 - rate * decay)
            elif decay:
                gradient = gradient + decay * weight
            mean = means[index].lerp_(gradient, 1 - beta1)
            square = squares[index].copy_(
                beta2 * squares[index] + (1 - beta2) * gradient * gradient
            )
            if options["amsgrad"]:
                square = peaks[index].clamp_min_(square)
            count = counts[index].item()
            spread = square.sqrt() / (1 - beta2**count) ** 0.5 + options["eps"]
            weight.sub_(mean / spread * (rate / (1 - beta1**count)))
        return None


_register_fused_adam(torch._fused_adam_, False)
_register_fused_adam(torch._fused_adamw_, True)
_fused_sgd = torch._fused_sgd_


@replaces(_fused_sgd)
def _step_sgd(*lists: Any, **options: Any) -> Any:
    if not _is_plain_step(lists, options):
        return untraced(_UNKNOWN, _fused_sgd, *lists, **options)
    weights, gradients, velocities = _unversioned(lists)
    momentum, decay = options["momentum"], options["weight_decay"]
    for index, weight in enumerate(weights):
        change = -gradients[index] if options["maximize"] else gradients[index]
        if decay:
            change = change + decay * weight
        if momentum:
            velocity = velocities[index]
            if options["is_first_step"]:
                velocity.copy_(change)
            else:
                velocity.copy_(momentum * velocity + (1 - options["dampening"]) * change)
            change = change + momentum * velocity if options["nesterov"] else velocity
        weight.sub_(change * options["lr"])
    return None
