"""Activations and dropout."""

from typing import Any

import torch
from torch import Tensor

from .. import functional as F
from ..functional._activations import check_probability
from . import utils
from .module import Module
from .utils import stateless

ReLU = stateless("ReLU", F.relu)
ReLU6 = stateless("ReLU6", F.relu6)
LeakyReLU = stateless("LeakyReLU", F.leaky_relu)
ELU = stateless("ELU", F.elu)
CELU = stateless("CELU", F.celu)
SELU = stateless("SELU", F.selu)
GELU = stateless("GELU", F.gelu, approximate="none")
SiLU = stateless("SiLU", F.silu)
Mish = stateless("Mish", F.mish)
GLU = stateless("GLU", F.glu)
Sigmoid = stateless("Sigmoid", F.sigmoid)
LogSigmoid = stateless("LogSigmoid", F.logsigmoid)
Tanh = stateless("Tanh", F.tanh)
Tanhshrink = stateless("Tanhshrink", F.tanhshrink)
Hardtanh = stateless("Hardtanh", F.hardtanh)
Hardsigmoid = stateless("Hardsigmoid", F.hardsigmoid, "")
Hardswish = stateless("Hardswish", F.hardswish, "")
Hardshrink = stateless("Hardshrink", F.hardshrink, "{lambd}", lambd=0.5)
Softshrink = stateless("Softshrink", F.softshrink, "{lambd}", lambd=0.5)
Softplus = stateless("Softplus", F.softplus, beta=1.0, threshold=20.0)
Softsign = stateless("Softsign", F.softsign)
Threshold = stateless("Threshold", F.threshold)
Softmax = stateless("Softmax", F.softmax, dim=None)
Softmin = stateless("Softmin", F.softmin, dim=None)
LogSoftmax = stateless("LogSoftmax", F.log_softmax, dim=None)


class PReLU(Module):
    def __init__(
        self, num_parameters: int = 1, init: float = 0.25, device: Any = None, dtype: Any = None
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = utils.blank((num_parameters,), device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        with torch.no_grad():
            self.weight.fill_(self.init)

    def forward(self, input: Tensor) -> Any:
        return F.prelu(input, self.weight)

    def extra_repr(self) -> str:
        return f"num_parameters={self.num_parameters}"


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        check_probability(p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Tensor) -> Any:
        return self._function(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


Dropout = utils.variant("Dropout", _DropoutNd, F.dropout)
Dropout1d = utils.variant("Dropout1d", _DropoutNd, F.dropout1d)
Dropout2d = utils.variant("Dropout2d", _DropoutNd, F.dropout2d)
Dropout3d = utils.variant("Dropout3d", _DropoutNd, F.dropout3d)
