"""Normalizations."""

import math
from typing import Any

import torch
from torch import Tensor

from ._spatial import pad as _pad


def _require_spread(input: Tensor, count: int, unit: str) -> None:
    if count == 1:
        raise ValueError(f"Expected more than 1 value per {unit} when training, got {input.shape}")


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if training:
        _require_spread(input, input.shape[0] * math.prod(input.shape[2:]), "channel")
    tensors = weight, bias, running_mean, running_var
    return torch.batch_norm(input, *tensors, training, momentum, eps, False)


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if use_input_stats:
        _require_spread(input, math.prod(input.shape[2:]), "instance")
    tensors = weight, bias, running_mean, running_var
    return torch.instance_norm(input, *tensors, use_input_stats, momentum, eps, False)


def layer_norm(
    input: Tensor,
    normalized_shape: Any,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    return torch.layer_norm(input, normalized_shape, weight, bias, eps)


def rms_norm(
    input: Tensor, normalized_shape: Any, weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if weight is None or weight.dtype is input.dtype:
        return torch.rms_norm(input, normalized_shape, weight, eps)
    wide = torch.promote_types(torch.promote_types(input.dtype, weight.dtype), torch.float32)
    return torch.rms_norm(input.to(wide), normalized_shape, weight.to(wide), eps).to(input.dtype)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    _require_spread(input, input.numel() // num_groups, "group")
    return torch.group_norm(input, num_groups, weight, bias, eps)


def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Any:
    if input.dim() < 3:
        raise ValueError(f"expected 3D or higher input (got {input.dim()}D input)")
    squares = _pad(input.square().movedim(1, -1), (size // 2, (size - 1) // 2))
    nearby = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1)
    return input / (k + alpha * nearby) ** beta


def normalize(
    input: Tensor, p: float = 2.0, dim: Any = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Any:
    result = input / torch.linalg.vector_norm(input, p, dim, True).clamp_min(eps)
    return result if out is None else out.copy_(result)
