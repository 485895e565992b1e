"""Layers that pad, resample or rearrange."""

from typing import Any

import torch
from torch import Tensor

from .. import functional as F
from .module import Module
from .utils import Stateless, per_axis, stateless, variant


class _Pad(Module):
    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = per_axis(padding, 2 * self._rank)

    def forward(self, input: Tensor) -> Any:
        return self._function(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPad(_Pad):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Any:
        return self._function(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


def _pads(name: str, mode: str, base: type[_Pad] = _Pad) -> list[Any]:
    return [variant(f"{name}Pad{n}d", base, F.pad, _rank=n, _mode=mode) for n in (1, 2, 3)]


ZeroPad1d, ZeroPad2d, ZeroPad3d = _pads("Zero", "constant")
ConstantPad1d, ConstantPad2d, ConstantPad3d = _pads("Constant", "constant", _ConstantPad)
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = _pads("Reflection", "reflect")
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = _pads("Replication", "replicate")
CircularPad1d, CircularPad2d, CircularPad3d = _pads("Circular", "circular")


class Upsample(Stateless):
    _function = staticmethod(F.interpolate)
    _settings = {
        "size": None,
        "scale_factor": None,
        "mode": "nearest",
        "align_corners": None,
        "recompute_scale_factor": None,
    }

    def _keep(self, settings: dict[str, Any]) -> None:
        if (factor := settings["scale_factor"]) is not None:
            is_many = isinstance(factor, (tuple, list))
            settings["scale_factor"] = tuple(map(float, factor)) if is_many else float(factor)
        super()._keep(settings)

    def extra_repr(self) -> str:
        name = "size" if self.scale_factor is None else "scale_factor"
        return f"{name}={getattr(self, name)!r}, mode={self.mode!r}"


class UpsamplingNearest2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor)


class UpsamplingBilinear2d(Upsample):
    def __init__(self, size: Any = None, scale_factor: Any = None) -> None:
        super().__init__(size, scale_factor, "bilinear", True)


def _unflatten(input: Tensor, dim: int, unflattened_size: Any) -> Any:
    return input.unflatten(dim, unflattened_size)


Flatten = stateless("Flatten", torch.flatten, start_dim=1, end_dim=-1)
Unflatten = stateless("Unflatten", _unflatten)
Fold = stateless("Fold", F.fold)
Unfold = stateless("Unfold", F.unfold)
PixelShuffle = stateless("PixelShuffle", F.pixel_shuffle, upscale_factor=...)
PixelUnshuffle = stateless("PixelUnshuffle", F.pixel_unshuffle, downscale_factor=...)
ChannelShuffle = stateless("ChannelShuffle", F.channel_shuffle, groups=...)
