"""Convolutions."""

import math
from typing import Any

from torch import Tensor

from .. import functional as F
from .linear import fill_by_fan_in
from .module import Module
from .utils import blank, per_axis, unusual, variant

type Sizes = int | tuple[int, ...]


class _ConvNd(Module):
    _rank: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        rank = self._rank
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = per_axis(kernel_size, rank), per_axis(stride, rank)
        self.padding: Any = padding if isinstance(padding, str) else per_axis(padding, rank)
        self.dilation, self.output_padding = per_axis(dilation, rank), per_axis(0, rank)
        self.padding_mode = padding_mode
        if groups <= 0 or in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups} groups do not divide {in_channels} and {out_channels}")
        if isinstance(padding, str) and padding not in ("same", "valid"):
            raise ValueError(f"padding must be 'same', 'valid' or sizes, not {padding!r}")
        if padding == "same" and set(self.stride) != {1}:
            raise ValueError("padding='same' needs a stride of 1")
        others = () if self.transposed else ("reflect", "replicate", "circular")
        if padding_mode != "zeros" and padding_mode not in others:
            raise ValueError(f"{type(self).__name__} has no padding_mode {padding_mode!r}")
        rows, columns = (out_channels, in_channels)[:: -1 if self.transposed else 1]
        self.weight = blank((rows, columns // groups, *self.kernel_size), device, dtype)
        self.register_parameter("bias", blank((out_channels,), device, dtype, bias))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        fill_by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    def _reach(self, axis: int) -> Any:
        return self.dilation[axis] * (self.kernel_size[axis] - 1)

    def _margins(self, axis: int) -> tuple[int, int]:
        if self.padding == "same":
            return self._reach(axis) // 2, (self._reach(axis) + 1) // 2
        return (0, 0) if self.padding == "valid" else (self.padding[axis], self.padding[axis])

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        padding = self.padding
        if self.padding_mode != "zeros":
            margins = [each for axis in range(self._rank)[::-1] for each in self._margins(axis)]
            input, padding = F.pad(input, margins, self.padding_mode), 0
        return self._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Any:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = (0,) * self._rank, (1,) * self._rank
        return (
            f"{self.in_channels}, {self.out_channels}"
            + unusual(self, kernel_size=None, stride=None, padding=zeros, dilation=ones)
            + unusual(self, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + unusual(self, padding_mode="zeros")
        )


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, *args, **kwargs)
        self.output_padding = per_axis(output_padding, self._rank)

    def _padding_to_reach(self, input: Tensor, output_size: Any) -> list[int]:
        if len(output_size) not in (self._rank, input.dim()):
            raise ValueError(f"output_size must have {self._rank} or {input.dim()} sizes")
        extras = []
        for axis in range(-self._rank, 0):
            stride = self.stride[axis]
            least = (
                (input.shape[axis] - 1) * stride - 2 * self.padding[axis] + self._reach(axis) + 1
            )
            if not least <= output_size[axis] < least + stride:
                raise ValueError(
                    f"an output size is {output_size[axis]}, not {least} to {least + stride - 1}"
                )
            extras.append(output_size[axis] - least)
        return extras

    def forward(self, input: Tensor, output_size: Any = None) -> Any:
        extra: Any = self.output_padding
        if output_size is not None:
            extra = self._padding_to_reach(input, output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return self._function(input, self.weight, self.bias, *settings)


Conv1d = variant("Conv1d", _ConvNd, F.conv1d, _rank=1)
Conv2d = variant("Conv2d", _ConvNd, F.conv2d, _rank=2)
Conv3d = variant("Conv3d", _ConvNd, F.conv3d, _rank=3)
ConvTranspose1d = variant("ConvTranspose1d", _ConvTransposeNd, F.conv_transpose1d, _rank=1)
ConvTranspose2d = variant("ConvTranspose2d", _ConvTransposeNd, F.conv_transpose2d, _rank=2)
ConvTranspose3d = variant("ConvTranspose3d", _ConvTransposeNd, F.conv_transpose3d, _rank=3)
