"""Losses. `size_average` and `reduce` are PyTorch's older way to choose a reduction."""

import warnings
from typing import Any

import torch
from torch import Tensor

_native: Any = torch._C._nn
_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


def reduction_name(reduction: str, size_average: bool | None, reduce: bool | None) -> str:
    if size_average is None and reduce is None:
        return reduction
    reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    warnings.warn(f"size_average and reduce are deprecated: use {reduction=}.", stacklevel=4)
    return reduction


def _code(reduction: str, size_average: bool | None = None, reduce: bool | None = None) -> int:
    reduction = reduction_name(reduction, size_average, reduce)
    if reduction not in _REDUCTIONS:
        raise ValueError(f"{reduction} is not a valid value for reduction")
    return _REDUCTIONS[reduction]


def _matched(input: Tensor, target: Tensor) -> Any:
    """Both, with one dtype and one shape."""
    if input.dtype is not target.dtype:
        dtype = torch.result_type(input, target)
        input, target = input.to(dtype), target.to(dtype)
    if input.shape == target.shape:
        return input, target
    warnings.warn(
        f"Using a target size ({target.shape}) that is different to the input size ({input.shape})."
        " They are broadcast, which is seldom what is meant.",
        stacklevel=3,
    )
    return torch.broadcast_tensors(input, target)


def _require_same_size(input: Tensor, other: Tensor, name: str) -> None:
    if input.shape != other.shape:
        raise ValueError(f"the {name} has {other.shape}, but the input has {input.shape}")


def _weighted(losses: Tensor, weight: Tensor, code: int, by_weights: bool = True) -> Tensor:
    _require_same_size(losses, weight, "weight")
    losses = losses * weight
    if code == _REDUCTIONS["mean"]:
        return losses.sum() / (weight.sum() if by_weights else losses.numel())
    return losses.sum() if code == _REDUCTIONS["sum"] else losses


def _labels(input: Tensor, target: Tensor) -> Tensor:
    if input.dim() > 1 and target.dim() > 0 and input.shape[0] != target.shape[0]:
        raise ValueError(
            f"Expected input batch_size ({input.shape[0]}) to match target batch_size"
            f" ({target.shape[0]})."
        )
    if target.dtype not in (torch.int64, torch.uint8):
        raise RuntimeError(f"class labels must be int64, not {target.dtype}: use target.long()")
    return target.long()


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Any:
    code = _code(reduction, size_average, reduce)
    losses = _native.mse_loss(*_matched(input, target), code if weight is None else 0)
    return losses if weight is None else _weighted(losses, weight, code)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Any:
    code = _code(reduction, size_average, reduce)
    losses = _native.l1_loss(*_matched(input, target), code if weight is None else 0)
    return losses if weight is None else _weighted(losses, weight, code)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Any:
    code = _code(reduction, size_average, reduce)
    return _native.smooth_l1_loss(*_matched(input, target), code, beta)


def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Any:
    code = _code(reduction)
    target = target if torch.is_autocast_enabled("cpu") else target.to(input.dtype)
    losses = _native.huber_loss(*_matched(input, target), code if weight is None else 0, delta)
    return losses if weight is None else _weighted(losses, weight, code, by_weights=False)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    target = target if target.shape == input.shape else _labels(input, target)
    code = _code(reduction, size_average, reduce)
    return _native.cross_entropy_loss(input, target, weight, code, ignore_index, label_smoothing)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _code(reduction, size_average, reduce)
    return _native.nll_loss_nd(input, _labels(input, target), weight, code, ignore_index)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    _require_same_size(input, target, "target")
    code = _code(reduction, size_average, reduce)
    weight = None if weight is None else weight.expand_as(target)
    return _native.binary_cross_entropy(input, target, weight, code)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Any:
    _require_same_size(input, target, "target")
    code = _code(reduction, size_average, reduce)
    return torch.binary_cross_entropy_with_logits(input, target, weight, pos_weight, code)


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Any:
    reduction = reduction_name(reduction, size_average, reduce)
    per_sample = reduction == "batchmean"
    loss = torch.kl_div(
        input, target, _code("sum" if per_sample else reduction), log_target=log_target
    )
    return loss / input.shape[0] if per_sample and input.dim() else loss


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _code(reduction, size_average, reduce)
    return torch.poisson_nll_loss(input, target, log_input, full, eps, code)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    return _native.soft_margin_loss(input, target, _code(reduction, size_average, reduce))


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, not {p}")
    code = _code(reduction, size_average, reduce)
    return _native.multi_margin_loss(input, target, p, margin, weight, code)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _code(reduction, size_average, reduce)
    return torch.hinge_embedding_loss(input, target, margin, code)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _code(reduction, size_average, reduce)
    return torch.cosine_embedding_loss(input1, input2, target, margin, code)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    code = _code(reduction, size_average, reduce)
    return torch.margin_ranking_loss(input1, input2, target, margin, code)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Any:
    if margin <= 0:
        raise ValueError(f"margin must be positive, not {margin}")
    code = _code(reduction, size_average, reduce)
    return torch.triplet_margin_loss(anchor, positive, negative, margin, p, eps, swap, code)
