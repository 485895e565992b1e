"""Pooling, padding, resampling and patches."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

_native: Any = torch._C._nn

avg_pool1d, avg_pool2d, avg_pool3d = torch.avg_pool1d, _native.avg_pool2d, _native.avg_pool3d
pixel_shuffle, pixel_unshuffle = torch.pixel_shuffle, torch.pixel_unshuffle
channel_shuffle = torch.channel_shuffle


def each_axis(value: Any, rank: int) -> list[Any]:
    return list(value) if isinstance(value, (tuple, list)) else [value] * rank


def _max_pool(plain: Any, with_indices: Any) -> Any:
    def max_pool(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        native = with_indices if return_indices else plain
        return native(input, kernel_size, stride or kernel_size, padding, dilation, ceil_mode)

    return max_pool


def _adapted_sizes(input: Tensor, output_size: Any, rank: int) -> list[int]:
    """None keeps the input's size."""
    sizes = each_axis(output_size, rank)
    return [input.shape[i - len(sizes)] if size is None else size for i, size in enumerate(sizes)]


def _adaptive_max_pool(native: Any, rank: int) -> Any:
    def adaptive_max_pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        both = native(input, _adapted_sizes(input, output_size, rank))
        return both if return_indices else both[0]

    return adaptive_max_pool


def _adaptive_avg_pool(native: Any, rank: int) -> Any:
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Any:
        return native(input, _adapted_sizes(input, output_size, rank))

    return adaptive_avg_pool


max_pool1d = _max_pool(torch.max_pool1d, torch.max_pool1d_with_indices)
max_pool2d = _max_pool(torch.max_pool2d, _native.max_pool2d_with_indices)
max_pool3d = _max_pool(torch.max_pool3d, _native.max_pool3d_with_indices)
adaptive_max_pool1d = _adaptive_max_pool(torch.adaptive_max_pool1d, 1)
adaptive_max_pool2d = _adaptive_max_pool(_native.adaptive_max_pool2d, 2)
adaptive_max_pool3d = _adaptive_max_pool(_native.adaptive_max_pool3d, 3)
adaptive_avg_pool1d = _adaptive_avg_pool(torch.adaptive_avg_pool1d, 1)
adaptive_avg_pool2d = _adaptive_avg_pool(_native.adaptive_avg_pool2d, 2)
adaptive_avg_pool3d = _adaptive_avg_pool(_native.adaptive_avg_pool3d, 3)


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Any:
    return _native.pad(input, pad, mode, value)


def unfold(
    input: Tensor, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    window = [each_axis(each, 2) for each in (kernel_size, dilation, padding, stride)]
    return _native.im2col(input, *window)


def fold(
    input: Tensor,
    output_size: Any,
    kernel_size: Any,
    dilation: Any = 1,
    padding: Any = 0,
    stride: Any = 1,
) -> Any:
    window = [each_axis(each, 2) for each in (output_size, kernel_size, dilation, padding, stride)]
    return _native.col2im(input, *window)


_FILTER_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
_UNFILTERED = {
    "nearest": "upsample_nearest",
    "nearest-exact": "_upsample_nearest_exact",
    "area": None,
}


def interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    rank = input.dim() - 2
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate() needs exactly one of size and scale_factor")
    given = each_axis(scale_factor if size is None else size, rank)
    if len(given) != rank:
        raise ValueError(f"the input has {rank} spatial dimensions, but got {given}")
    if mode in _UNFILTERED and align_corners is not None:
        raise ValueError(f"mode {mode!r} does not take align_corners")
    if antialias and not (rank == _FILTER_RANKS.get(mode) == 2):
        raise ValueError("antialias needs 4D input and mode 'bilinear' or 'bicubic'")
    if recompute_scale_factor and size is not None:
        raise ValueError("recompute_scale_factor needs scale_factor, not size")
    if rank not in ((1, 2, 3) if mode in _UNFILTERED else (_FILTER_RANKS.get(mode),)):
        raise NotImplementedError(f"there is no mode {mode!r} for {input.dim()}D input")

    sizes, factors = (None, given) if size is None else (given, None)
    if factors and (recompute_scale_factor or mode == "area"):
        sizes, factors = [math.floor(input.shape[i + 2] * given[i]) for i in range(rank)], None
    if mode == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[rank - 1](
            input, sizes
        )
    if mode in _UNFILTERED:
        return getattr(_native, f"{_UNFILTERED[mode]}{rank}d")(input, sizes, factors)
    name = f"_upsample_{mode}2d_aa" if antialias else f"upsample_{mode}{rank}d"
    return getattr(_native, name)(input, sizes, bool(align_corners), factors)


def _choice(name: str, given: str, choices: tuple[str, ...]) -> int:
    if given not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {given!r}")
    return choices.index(given)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    kind = _choice("mode", mode, ("bilinear", "nearest", "bicubic"))
    outside = _choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    return torch.grid_sampler(input, grid, kind, outside, bool(align_corners))


def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    return torch.affine_grid_generator(theta, size, bool(align_corners))
