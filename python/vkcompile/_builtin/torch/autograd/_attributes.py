"""Autograd's attributes and methods of a tensor."""

import warnings
import weakref
from typing import Any

from torch import Tensor
from torch._natives import attribute, method
from torch.autograd._history import node_of, retains_grad

from vkcompile._engine import builtin as core


def _set_requires_grad(tensor: Tensor, flag: Any) -> None:
    if not isinstance(flag, bool):
        raise RuntimeError("requires_grad must be a bool")
    if node_of(tensor) is not None:
        raise RuntimeError("you can only change requires_grad flags of leaf variables")
    if flag and not tensor.is_floating_point():
        raise RuntimeError("only Tensors of floating point dtype can require gradients")
    tensor._wants_gradient = flag


def _get_grad(tensor: Tensor) -> Tensor | None:
    if tensor._gradient is None and tensor._node is not None and not retains_grad(tensor):
        warnings.warn(
            "The .grad attribute of a Tensor that is not a leaf Tensor is being accessed; it is"
            " filled only after retain_grad()",
            stacklevel=2,
        )
    return tensor._gradient


def _set_grad(tensor: Tensor, gradient: Any) -> None:
    if gradient is not None:
        if not isinstance(gradient, Tensor):
            raise TypeError(f"grad must be a Tensor or None, not {type(gradient).__name__}")
        if gradient is tensor or (gradient.shape, gradient.dtype) != (tensor.shape, tensor.dtype):
            raise RuntimeError("grad must be another tensor of the same shape and dtype")
    tensor._gradient = gradient


def _set_data(tensor: Tensor, data: Any) -> None:
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a Tensor, not {type(data).__name__}")
    if tensor.requires_grad and not data.is_floating_point():
        raise RuntimeError("a tensor that requires gradients needs floating-point data")
    core.assign(tensor, data)
    tensor._viewed = None


attribute("requires_grad", core.requires_grad, _set_requires_grad)
attribute("grad", _get_grad, _set_grad)
attribute("data", None, _set_data)
attribute("grad_fn", node_of)
attribute("grad_dtype", lambda tensor: tensor.dtype)
attribute("is_leaf", lambda tensor: node_of(tensor) is None)
attribute("retains_grad", retains_grad)
attribute("output_nr", lambda tensor: tensor._output_number)
attribute("_base", lambda tensor: tensor._viewed)
attribute("_version", core.version)
method(lambda tensor: tensor._viewed is not None, "_is_view")


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    if not requires_grad or node_of(self) is None:
        _set_requires_grad(self, requires_grad)
    return self


@method
def detach_(self: Tensor) -> Tensor:
    if self._viewed is not None:
        raise RuntimeError("Can't detach views in-place; use detach()")
    self._node, self._output_number, self._wants_gradient = None, 0, False
    return self


@method
def retain_grad(self: Tensor) -> None:
    if not self.requires_grad:
        raise RuntimeError("can't retain_grad on Tensor that has requires_grad=False")
    if (node := node_of(self)) is not None:
        node._retained[self._output_number] = weakref.ref(self)
