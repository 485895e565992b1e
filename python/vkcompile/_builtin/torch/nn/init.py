"""Fills parameters in place, outside autograd."""

import math
from typing import Any

import torch
from torch import Tensor

from .._subset import module_getattr

__getattr__ = module_getattr(__name__)

_LINEAR = "linear sigmoid conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d"
_GAINS = dict.fromkeys(_LINEAR.split(), 1) | {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"there is no gain for the nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    if tensor.dim() < 2:
        raise ValueError(f"fan in and fan out need 2 or more dimensions, not {tensor.dim()}")
    window = math.prod(tensor.shape[2:])
    return tensor.shape[1] * window, tensor.shape[0] * window


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Tensor:
    with torch.no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Any = None) -> Tensor:
    with torch.no_grad():
        return tensor.normal_(mean, std, generator=generator)


def constant_(tensor: Tensor, val: float) -> Tensor:
    with torch.no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def _assign(tensor: Tensor, values: Tensor) -> Tensor:
    with torch.no_grad():
        return tensor.copy_(values)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.dim() != 2:
        raise ValueError(f"eye_() needs 2 dimensions, not {tensor.dim()}")
    return _assign(tensor, torch.eye(tensor.shape[0], tensor.shape[1]))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    if tensor.dim() not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError("dirac_() needs 3 to 5 dimensions, the first a multiple of groups")
    middle: Any = (..., *[size // 2 for size in tensor.shape[2:]])
    centres = zeros_(tensor).detach()[middle]
    centres.copy_(torch.eye(tensor.shape[0] // groups, tensor.shape[1]).repeat(groups, 1))
    return tensor


def _uniform_with(tensor: Tensor, std: float, generator: Any) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    return _uniform_with(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Any = None) -> Tensor:
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}")
    fan = _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    return _uniform_with(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Tensor:
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Tensor:
    """Rejection sampling, from the normal itself where most of it is kept, else from a uniform."""
    low, high = (a - mean) / std, (b - mean) / std
    if not low <= high:
        raise ValueError(f"trunc_normal_() needs a <= b and a positive std, not {a}, {b} and {std}")
    is_wide = math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2)) > 0.6
    peak = min(max(low, 0.0), high)
    reach = math.sqrt(peak**2 + 40)  # the density there is e**-20 of the peak's
    values = torch.zeros(tensor.shape, dtype=torch.promote_types(tensor.dtype, torch.float32))
    pending = torch.ones(tensor.shape, dtype=torch.bool)
    while pending.any():
        drawn = torch.empty_like(values)
        if is_wide:
            drawn.normal_(generator=generator)
            rejected = (drawn < low) | (drawn > high)
        else:
            drawn.uniform_(max(low, -reach), min(high, reach), generator=generator)
            density = ((peak - drawn) * (peak + drawn) / 2).exp()
            rejected = torch.empty_like(drawn).uniform_(generator=generator) > density
        values, pending = torch.where(pending, drawn, values), pending & rejected
    return _assign(tensor, (values * std + mean).clamp(a, b))


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Any = None) -> Tensor:
    """Gram-Schmidt, with a second pass to remove what rounding left of the first."""
    if tensor.dim() < 2:
        raise ValueError(f"orthogonal_() needs 2 or more dimensions, not {tensor.dim()}")
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    precise = torch.promote_types(tensor.dtype, torch.float32)
    basis = torch.zeros(min(rows, columns), max(rows, columns), dtype=precise)
    for index in range(len(basis)):
        vector = basis.new_empty(basis.shape[1]).normal_(generator=generator)
        for _ in range(2):
            vector = vector - (basis @ vector) @ basis
        basis[index] = vector / torch.linalg.vector_norm(vector)
    return _assign(tensor, gain * (basis if rows <= columns else basis.T).reshape(tensor.shape))
