"""The optimizers' fused steps, as plain ops that the compiler fuses itself."""

from typing import Any

import torch

from vkcompile._engine import BREAK_KINDS
from vkcompile._standins.intrinsics import exact_type, untraced
from vkcompile._standins.pytorch import any_overrides
from vkcompile._standins.registry import Function, replaces

_UNKNOWN = BREAK_KINDS["UnknownTensorOp"]
_PRECISE = (torch.float32, torch.float64)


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
        and all([tensor.dtype in _PRECISE for tensor in tensors])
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
