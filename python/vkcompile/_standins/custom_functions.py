"""`autograd.Function` and `checkpoint`, through which PyTorch calls the program back."""

from types import FunctionType
from typing import Any

import torch
from torch.autograd import forward_ad

from vkcompile import _callbacks
from vkcompile._engine import BREAK_KINDS
from vkcompile._standins.intrinsics import (
    RAISES,
    assemble,
    derives,
    exact_type,
    guarded,
    hand_off,
    read_field,
    untraced,
)
from vkcompile._standins.pytorch import any_overrides
from vkcompile._standins.registry import ASSIGNABLE, GETTERS, replaces
from vkcompile._standins.training import is_tensor, is_view

_AUTOGRAD = BREAK_KINDS["AutogradCall"]
_core: Any = torch._C
_ON_CONTEXT = dict(vars(_core._FunctionBase))


def _register_context_field(name: str, kind: type) -> None:
    descriptor = _ON_CONTEXT[name]
    ASSIGNABLE[descriptor] = (kind,)
    if kind is tuple:  # the others have no getter
        GETTERS[descriptor] = lambda self: read_field(self, descriptor)


for _name in ("needs_input_grad", "dirty_tensors", "non_differentiable", "to_save"):
    _register_context_field(_name, tuple)
_register_context_field("saved_for_forward", tuple)
_register_context_field("materialize_grads", bool)
# Unpacking checks versions and runs hooks.
GETTERS[_ON_CONTEXT["saved_tensors"]] = lambda self: hand_off(
    read_field, self, _ON_CONTEXT["saved_tensors"]
)

_APPLY, _DEFAULT_SETUP = _ON_CONTEXT["apply"], torch.autograd.Function.setup_context


def _is_transformed() -> bool:
    return bool(forward_ad._current_level >= 0 or _core._are_functorch_transforms_active())


@replaces(_APPLY)
def _apply(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if guarded(_is_transformed) or any_overrides(args):
        return untraced(_AUTOGRAD, _APPLY, kind, *args, **kwargs)
    needs = tuple([is_tensor(arg) and arg.requires_grad for arg in args])
    has_setup = kind.setup_context is not _DEFAULT_SETUP
    binds_defaults = has_setup and not (
        type(kind.forward) is FunctionType and len(args) == kind.forward.__code__.co_argcount
    )
    if kwargs or binds_defaults or (any(needs) and torch.is_grad_enabled()):
        return hand_off(_callbacks.apply_compiled, kind, args, kwargs)

    node = kind._backward_cls
    unset = dict.fromkeys(["dirty_tensors", "non_differentiable", "saved_for_forward", "to_save"])
    context = assemble(node, node, (), **unset)
    context.needs_input_grad = needs
    with torch.no_grad():
        if has_setup:
            result = kind.forward(*args)
            kind.setup_context(context, args, result)
        else:
            result = kind.forward(context, *args)
        dirty = context.dirty_tensors or ()
        if dirty:
            hand_off(_core._increment_version, dirty)
        saved = (*(context.to_save or ()), *(context.saved_for_forward or ())) if has_setup else ()
        if not derives(exact_type(result), tuple):
            return _without_history(result, args, dirty, saved)
        return tuple([_without_history(output, args, dirty, saved) for output in result])


def _is_among(tensor: torch.Tensor, others: tuple[Any, ...]) -> bool:
    return any([tensor is other for other in others])


def _without_history(output: Any, inputs: Any, dirty: Any, saved: Any) -> Any:
    """What `Function.apply` makes of an output when it builds no node."""
    if not is_tensor(output):
        return output
    is_input = _is_among(output, inputs)
    if output.requires_grad:
        return output.detach() if is_input else hand_off(_detach_unless_view, output)
    if not is_input or _is_among(output, dirty):
        return output
    if _is_among(output, saved):
        return untraced(RAISES, _APPLY, _SavesItsInput, output)
    return output.view_as(output)


class _SavesItsInput(torch.autograd.Function):
    """Makes PyTorch raise its own error."""

    @staticmethod
    def forward(tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: torch.Tensor) -> None:
        context.save_for_backward(output)


def _detach_unless_view(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if is_view(tensor) else tensor.detach_()


def checkpoint(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_usual = all([name not in kwargs for name in ("context_fn", "debug", "determinism_check")])
    reentrant = kwargs.get("use_reentrant") is not False
    if args and is_usual and not reentrant and not torch.is_grad_enabled():
        options = original.__kwdefaults__ or {}
        return args[0](*args[1:], **{k: v for k, v in kwargs.items() if k not in options})
    if args:
        return hand_off(_callbacks.checkpoint_compiled, original, args, kwargs)
    return untraced(_AUTOGRAD, original, *args, **kwargs)
