"""Pooling."""

from typing import Any

from .. import functional as F
from .utils import Stateless, per_axis, stateless


class _Pool(Stateless):
    def _keep(self, settings: dict[str, Any]) -> None:
        if settings["stride"] is None:
            settings["stride"] = settings["kernel_size"]
        super()._keep(settings)


class _AveragePool1d(_Pool):
    def _keep(self, settings: dict[str, Any]) -> None:
        super()._keep(settings)
        for name in _WINDOW:
            setattr(self, name, per_axis(getattr(self, name), 1))


_WINDOW = {"kernel_size": ..., "stride": None, "padding": 0}
_WINDOW_TEXT = "kernel_size={kernel_size}, stride={stride}, padding={padding}"
_MAX = _WINDOW | {"dilation": 1, "return_indices": False, "ceil_mode": False}
_MAX_TEXT = _WINDOW_TEXT + ", dilation={dilation}, ceil_mode={ceil_mode}"
_AVERAGE_1D = _WINDOW | {"ceil_mode": False, "count_include_pad": True}
_AVERAGE = _AVERAGE_1D | {"divisor_override": None}
_ADAPTIVE_TEXT = "output_size={output_size}"

MaxPool1d = stateless("MaxPool1d", F.max_pool1d, _MAX_TEXT, _Pool, **_MAX)
MaxPool2d = stateless("MaxPool2d", F.max_pool2d, _MAX_TEXT, _Pool, **_MAX)
MaxPool3d = stateless("MaxPool3d", F.max_pool3d, _MAX_TEXT, _Pool, **_MAX)
AvgPool1d = stateless("AvgPool1d", F.avg_pool1d, _WINDOW_TEXT, _AveragePool1d, **_AVERAGE_1D)
AvgPool2d = stateless("AvgPool2d", F.avg_pool2d, _WINDOW_TEXT, _Pool, **_AVERAGE)
AvgPool3d = stateless("AvgPool3d", F.avg_pool3d, _WINDOW_TEXT, _Pool, **_AVERAGE)
AdaptiveMaxPool1d = stateless("AdaptiveMaxPool1d", F.adaptive_max_pool1d, _ADAPTIVE_TEXT)
AdaptiveMaxPool2d = stateless("AdaptiveMaxPool2d", F.adaptive_max_pool2d, _ADAPTIVE_TEXT)
AdaptiveMaxPool3d = stateless("AdaptiveMaxPool3d", F.adaptive_max_pool3d, _ADAPTIVE_TEXT)
AdaptiveAvgPool1d = stateless("AdaptiveAvgPool1d", F.adaptive_avg_pool1d)
AdaptiveAvgPool2d = stateless("AdaptiveAvgPool2d", F.adaptive_avg_pool2d)
AdaptiveAvgPool3d = stateless("AdaptiveAvgPool3d", F.adaptive_avg_pool3d)
