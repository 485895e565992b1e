"""The norms that can keep running statistics."""

from typing import Any

import torch
from torch import Tensor

from .. import functional as F
from .normalization import Affine
from .utils import variant


class _NormBase(Affine):
    _version = 2
    _ranks: tuple[int, ...]
    _learns_by_default = True

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool | None = None,
        track_running_stats: bool | None = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        usual = self._learns_by_default
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine = usual if affine is None else affine
        self.track_running_stats = usual if track_running_stats is None else track_running_stats
        for name, tensor in {
            "running_mean": torch.empty(num_features, device=device, dtype=dtype),
            "running_var": torch.empty(num_features, device=device, dtype=dtype),
            "num_batches_tracked": torch.empty((), device=device, dtype=torch.int64),
        }.items():
            self.register_buffer(name, tensor if self.track_running_stats else None)
        self._add_affine((num_features,), self.affine, bias, device, dtype)

    def reset_running_stats(self) -> None:
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() not in self._ranks:
            ranks = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(f"expected {ranks} input (got {input.dim()}D input)")

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        # Many published weights are older than the counter.
        if metadata.get("version", 1) < 2 and self.num_batches_tracked is not None:
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, metadata, *rest)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, affine={self.affine},"
            f" bias={self.bias is not None}, track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Any:
        self._check_input_dim(input)
        running = self.running_mean, self.running_var
        if not self.training:
            return self._normalize(input, running, running[0] is None, 0.0)
        if not self.track_running_stats or running[0] is None:
            return self._normalize(input, (None, None), True, 0.0)
        self.num_batches_tracked.add_(1)
        if self.momentum is not None:
            return self._normalize(input, running, True, self.momentum)
        # A plain average of all batches. The count stays a tensor, so the graph stays whole.
        latest = [torch.zeros_like(each) for each in running]
        result = self._normalize(input, latest, True, 1.0)
        for average, newest in zip(running, latest, strict=True):
            average.data.add_((newest - average) / self.num_batches_tracked)
        return result

    def _normalize(self, input: Tensor, running: Any, measures: bool, momentum: float) -> Any:
        return self._function(input, *running, self.weight, self.bias, measures, momentum, self.eps)


class _InstanceNorm(_NormBase):
    _learns_by_default = False

    def forward(self, input: Tensor) -> Any:
        self._check_input_dim(input)
        batch = input.unsqueeze(0) if input.dim() == self._ranks[0] else input
        if self.affine and batch.shape[1] != self.num_features:
            raise ValueError(f"expected {self.num_features} channels, got {batch.shape[1]}")
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        measures = self.training or not self.track_running_stats
        result = self._function(batch, *tensors, measures, self.momentum or 0.0, self.eps)
        return result if batch is input else result.squeeze(0)


BatchNorm1d = variant("BatchNorm1d", _BatchNorm, F.batch_norm, _ranks=(2, 3))
BatchNorm2d = variant("BatchNorm2d", _BatchNorm, F.batch_norm, _ranks=(4,))
BatchNorm3d = variant("BatchNorm3d", _BatchNorm, F.batch_norm, _ranks=(5,))
InstanceNorm1d = variant("InstanceNorm1d", _InstanceNorm, F.instance_norm, _ranks=(2, 3))
InstanceNorm2d = variant("InstanceNorm2d", _InstanceNorm, F.instance_norm, _ranks=(3, 4))
InstanceNorm3d = variant("InstanceNorm3d", _InstanceNorm, F.instance_norm, _ranks=(4, 5))
