"""Activations and dropout."""

import warnings
from typing import Any

import torch
from torch import Tensor

_native: Any = torch._C._nn

gelu, softplus, softshrink = _native.gelu, _native.softplus, _native.softshrink
logsigmoid, hardshrink, prelu = _native.log_sigmoid, torch.hardshrink, torch.prelu
relu_, selu_, celu_, threshold_ = torch.relu_, torch.selu_, torch.celu_, torch.threshold_
elu_, leaky_relu_, hardtanh_ = _native.elu_, _native.leaky_relu_, _native.hardtanh_


def relu(input: Tensor, inplace: bool = False) -> Any:
    return (relu_ if inplace else torch.relu)(input)


def relu6(input: Tensor, inplace: bool = False) -> Any:
    return (_native.relu6_ if inplace else _native.relu6)(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Any:
    return (leaky_relu_ if inplace else _native.leaky_relu)(input, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Any:
    return (elu_ if inplace else _native.elu)(input, alpha)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Any:
    return (celu_ if inplace else torch.celu)(input, alpha)


def selu(input: Tensor, inplace: bool = False) -> Any:
    return (selu_ if inplace else torch.selu)(input)


def silu(input: Tensor, inplace: bool = False) -> Any:
    return (_native.silu_ if inplace else _native.silu)(input)


def mish(input: Tensor, inplace: bool = False) -> Any:
    return (_native.mish_ if inplace else _native.mish)(input)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Any:
    return (_native.hardsigmoid_ if inplace else _native.hardsigmoid)(input)


def hardswish(input: Tensor, inplace: bool = False) -> Any:
    return (_native.hardswish_ if inplace else _native.hardswish)(input)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Any:
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) is above max_val ({max_val})")
    return (hardtanh_ if inplace else _native.hardtanh)(input, min_val, max_val)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Any:
    return (threshold_ if inplace else torch.threshold)(input, threshold, value)


def glu(input: Tensor, dim: int = -1) -> Any:
    return _native.glu(input, dim)


def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def tanhshrink(input: Tensor) -> Tensor:
    return input - input.tanh()


def softsign(input: Tensor) -> Tensor:
    return input / (1 + input.abs())


def _class_axis(input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    warnings.warn("Softmax with no dim is deprecated: pass dim.", stacklevel=stacklevel)
    return 0 if input.dim() in (0, 1, 3) else 1


def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return input.softmax(_class_axis(input, dim, _stacklevel), dtype=dtype)


def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Any:
    return softmax(-input, dim, _stacklevel + 1, dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None
) -> Any:
    return input.log_softmax(_class_axis(input, dim, _stacklevel), dtype=dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    soft = ((logits - (-torch.rand_like(logits).log()).log()) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = torch.zeros_like(soft).scatter(dim, soft.argmax(dim, keepdim=True), 1)
    return chosen + (soft - soft.detach())


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout probability must be between 0 and 1, not {p}")


def _drop_alike(input: Tensor, shape: Any, p: float, training: bool, inplace: bool) -> Tensor:
    """Drops together the elements to which one place of `shape` broadcasts."""
    check_probability(p)
    if not training or p == 0:
        return input
    mask = torch.dropout(input.new_ones(shape), p, True)
    return input.mul_(mask) if inplace else input * mask


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if inplace:
        return _drop_alike(input, input.shape, p, training, inplace)
    check_probability(p)
    return torch.dropout(input, p, training)


def _channel_dropout(unbatched_rank: int | None) -> Any:
    def drop(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        leading = 1 if input.dim() == unbatched_rank else 2
        shape = (*input.shape[:leading], *[1] * (input.dim() - leading))
        return _drop_alike(input, shape, p, training, inplace)

    return drop


# In PyTorch, dropout2d takes three dimensions to be a batch of sequences.
dropout1d, dropout2d, dropout3d = map(_channel_dropout, (2, None, 4))
