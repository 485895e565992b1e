"""Autograd's attributes of a tensor, and `backward`."""

from typing import Any

import torch

from vkcompile._engine import BREAK_KINDS, first_node_number
from vkcompile._standins.intrinsics import (
    derives,
    exact_type,
    guarded,
    hand_off,
    read_field,
    untraced,
    write_field,
)
from vkcompile._standins.pytorch import any_overrides
from vkcompile._standins.registry import GETTERS, SETTERS, Function, replaces

_AUTOGRAD, _OPAQUE_OBJECT = BREAK_KINDS["AutogradCall"], BREAK_KINDS["OpaqueObject"]
_core: Any = torch._C
_TENSOR = torch.Tensor
_ON_TENSOR = dict(vars(_core.TensorBase))
IS_LEAF, REQUIRES_GRAD = _ON_TENSOR["is_leaf"], _ON_TENSOR["requires_grad"]
GRAD, _GRAD_DTYPE, _GRAD_FN = _ON_TENSOR["grad"], _ON_TENSOR["grad_dtype"], _ON_TENSOR["grad_fn"]
is_view = _ON_TENSOR["_is_view"]
next_node_number = _core._autograd._get_sequence_nr


def settle_history(tensor: torch.Tensor) -> None:
    """Ends the segment, if its ops could have changed where autograd says a tensor came from."""


def finish_ops() -> None:
    """Ends the segment, if it has any op."""


def is_data_of(value: object, tensor: torch.Tensor) -> bool:
    """Whether `value` is known to be what `tensor.data` gave."""
    return False


def is_tensor(value: object) -> bool:
    return derives(exact_type(value), _TENSOR)


def _from_history(tensor: torch.Tensor, descriptor: Any, if_none: object) -> Any:
    if not tensor.requires_grad:
        return if_none
    settle_history(tensor)
    return read_field(tensor, descriptor)


def _grad_fn(self: torch.Tensor) -> Any:
    return _from_history(self, _GRAD_FN, None)


def _grad(self: torch.Tensor) -> Any:
    if self.is_leaf or self.retains_grad:
        return read_field(self, GRAD)
    return untraced(_AUTOGRAD, read_field, self, GRAD)  # it may warn


def _fits(grad: Any, leaf: torch.Tensor) -> Any:
    return (
        is_tensor(grad)
        and grad is not leaf
        and leaf.requires_grad
        and grad.dtype is read_field(leaf, _GRAD_DTYPE)
        and (grad.shape, grad.device) == (leaf.shape, leaf.device)
    )


def _set_grad(self: torch.Tensor, grad: Any) -> None:
    if self.is_leaf and (grad is None or _fits(grad, self)):
        write_field(self, GRAD, grad)
    else:
        hand_off(write_field, self, GRAD, grad)


def _set_requires_grad(self: torch.Tensor, flag: Any) -> None:
    if flag is not self.requires_grad or not self.is_leaf:
        hand_off(write_field, self, REQUIRES_GRAD, flag)


def _assign_data(tensor: torch.Tensor, data: Any) -> None:
    _ON_TENSOR["data"].__set__(tensor, data)


def _set_data(self: torch.Tensor, data: Any) -> None:
    """`p.data -= x` ends by assigning `p.data` to itself."""
    if not is_data_of(data, self):
        untraced(_OPAQUE_OBJECT, _assign_data, self, data)


def assign_resident_data(original: Function, tensor: torch.Tensor, data: Any) -> None:
    if not is_data_of(data, tensor):
        untraced(_OPAQUE_OBJECT, original, tensor, data)


GETTERS[IS_LEAF] = lambda self: _from_history(self, IS_LEAF, True)
GETTERS[_ON_TENSOR["retains_grad"]] = lambda self: _from_history(
    self, _ON_TENSOR["retains_grad"], False
)
GETTERS.update({GRAD: _grad, _GRAD_FN: _grad_fn})
SETTERS.update({GRAD: _set_grad, REQUIRES_GRAD: _set_requires_grad, _ON_TENSOR["data"]: _set_data})


def _keep_books(method: Function, tensor: torch.Tensor, *args: Any) -> Any:
    if any_overrides((tensor,)):
        return untraced(_AUTOGRAD, method, tensor, *args)
    return hand_off(method, tensor, *args)


@replaces(_ON_TENSOR["requires_grad_"])
def _require_grad(self: torch.Tensor, requires_grad: Any = True) -> Any:
    if not any_overrides((self,)) and requires_grad is self.requires_grad:
        return self
    return _keep_books(_ON_TENSOR["requires_grad_"], self, requires_grad)


replaces(_ON_TENSOR["detach_"])(lambda self: _keep_books(_ON_TENSOR["detach_"], self))
replaces(_ON_TENSOR["retain_grad"])(lambda self: _keep_books(_ON_TENSOR["retain_grad"], self))


def _is_history_captured(*tensors: torch.Tensor) -> bool:
    """Whether each node is a compiled graph's, or comes from an op of this call.

    The report shows every such op that no graph has.
    """
    first = first_node_number()
    pending: list[Any] = [tensor.grad_fn for tensor in tensors]
    seen: set[object] = {None}
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            if node._sequence_nr() < first and not hasattr(node, "_is_captured"):
                return False
            pending += [edge[0] for edge in node.next_functions]
    return True


def differentiate(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Only PyTorch's engine knows the hooks, so it is what runs the compiled backward graphs."""
    finish_ops()
    roots: Any = args[0] if args else kwargs.get("outputs", kwargs.get("tensors"))
    roots = roots if exact_type(roots) in (list, tuple) else (roots,)
    is_plain = all([is_tensor(root) for root in roots]) and not any_overrides(roots)
    if is_plain and guarded(_is_history_captured, *roots):
        return hand_off(original, *args, **kwargs)
    return untraced(_AUTOGRAD, original, *args, **kwargs)
