"""Stand-ins for autograd and the optimizers."""

from typing import Any

import torch
from torch.autograd import forward_ad

from vkcompile import _callbacks
from vkcompile._engine import BREAK_KINDS, first_node_number
from vkcompile._standins import fused_steps  # noqa: F401 (importing it registers it)
from vkcompile._standins.intrinsics import (
    OPAQUE,
    RAISES,
    assemble,
    derives,
    exact_type,
    guarded,
    hand_off,
    read_field,
    untraced,
    write_field,
)
from vkcompile._standins.pytorch import any_overrides
from vkcompile._standins.registry import ASSIGNABLE, GETTERS, SETTERS, Function, replaces

_AUTOGRAD = BREAK_KINDS["AutogradCall"]
_core: Any = torch._C
_TENSOR = torch.Tensor
_ON_TENSOR, _ON_CONTEXT = dict(vars(_core.TensorBase)), dict(vars(_core._FunctionBase))
IS_LEAF, REQUIRES_GRAD = _ON_TENSOR["is_leaf"], _ON_TENSOR["requires_grad"]
_GRAD, _GRAD_DTYPE, _GRAD_FN = _ON_TENSOR["grad"], _ON_TENSOR["grad_dtype"], _ON_TENSOR["grad_fn"]
is_view = _ON_TENSOR["_is_view"]
next_node_number = _core._autograd._get_sequence_nr


def settle_history(tensor: torch.Tensor) -> None:
    """Ends the segment, if its ops could have changed where autograd says a tensor came from."""


def finish_ops() -> None:
    """Ends the segment, if it has any op."""


def _is_tensor(value: object) -> bool:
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
        return read_field(self, _GRAD)
    return untraced(_AUTOGRAD, read_field, self, _GRAD)  # it may warn


def _fits(grad: Any, leaf: torch.Tensor) -> Any:
    return (
        _is_tensor(grad)
        and grad is not leaf
        and leaf.requires_grad
        and grad.dtype is read_field(leaf, _GRAD_DTYPE)
        and (grad.shape, grad.device) == (leaf.shape, leaf.device)
    )


def _set_grad(self: torch.Tensor, grad: Any) -> None:
    if self.is_leaf and (grad is None or _fits(grad, self)):
        write_field(self, _GRAD, grad)
    else:
        hand_off(write_field, self, _GRAD, grad)


def _set_requires_grad(self: torch.Tensor, flag: Any) -> None:
    if flag is not self.requires_grad or not self.is_leaf:
        hand_off(write_field, self, REQUIRES_GRAD, flag)


GETTERS[IS_LEAF] = lambda self: _from_history(self, IS_LEAF, True)
GETTERS[_ON_TENSOR["retains_grad"]] = lambda self: _from_history(
    self, _ON_TENSOR["retains_grad"], False
)
GETTERS.update({_GRAD: _grad, _GRAD_FN: _grad_fn})
SETTERS.update({_GRAD: _set_grad, REQUIRES_GRAD: _set_requires_grad})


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
    is_plain = all([_is_tensor(root) for root in roots]) and not any_overrides(roots)
    if is_plain and guarded(_is_history_captured, *roots):
        return hand_off(original, *args, **kwargs)
    return untraced(_AUTOGRAD, original, *args, **kwargs)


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
    if guarded(_is_transformed):
        return untraced(_AUTOGRAD, _APPLY, kind, *args, **kwargs)
    needs = tuple([_is_tensor(arg) and arg.requires_grad for arg in args])
    has_setup = kind.setup_context is not _DEFAULT_SETUP
    binds_defaults = has_setup and len(args) != kind.forward.__code__.co_argcount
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
        if not derives(exact_type(result), tuple):
            return _without_history(result, args, dirty)
        return tuple([_without_history(output, args, dirty) for output in result])


def _without_history(output: Any, inputs: tuple[Any, ...], dirty: tuple[Any, ...]) -> Any:
    """What `Function.apply` makes of an output when it builds no node."""
    if not _is_tensor(output):
        return output
    is_input = any([output is other for other in inputs])
    if output.requires_grad:
        return output.detach() if is_input else hand_off(_detach_unless_view, output)
    is_dirty = any([output is other for other in dirty])
    return output.view_as(output) if is_input and not is_dirty else output


def _detach_unless_view(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if is_view(tensor) else tensor.detach_()


def checkpoint(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    reentrant = kwargs.get("use_reentrant")
    if args and reentrant is True:
        return hand_off(_callbacks.checkpoint_compiled, original, args, kwargs)
    if args and reentrant is False and not torch.is_grad_enabled():
        options = original.__kwdefaults__ or {}
        if all([name not in kwargs for name in ("context_fn", "debug", "determinism_check")]):
            return args[0](*args[1:], **{k: v for k, v in kwargs.items() if k not in options})
    # The other kind matches saved tensors by their order, which two traces need not agree on.
    return untraced(_AUTOGRAD, original, *args, **kwargs)


_is_profiling = _core._autograd._profiler_enabled


def _start_range(name: str, args: str | None) -> Any:
    return torch.ops.profiler._record_function_enter_new(name, args)


def enter_range(original: Function, self: Any) -> Any:
    """A profiler's range has to hold the work that it names. With no profiler it does nothing."""
    if guarded(_is_profiling):
        return hand_off(original, self)
    if type(self.name) is not str or not (self.args is None or type(self.args) is str):
        return untraced(RAISES, original, self)
    self.record = assemble(torch.ScriptObject, _start_range, (self.name, self.args))
    return self


def exit_range(original: Function, self: Any, *exception: Any) -> Any:
    return hand_off(original, self, *exception) if guarded(_is_profiling) else None


_group_natively = _core._group_tensors_by_device_and_dtype


@replaces(_group_natively)
def _group(lists: Any, with_indices: bool, /) -> Any:
    """Groups lists of tensors by the device and dtype of the first list's."""
    groups: dict[Any, Any] = {}
    fits = lists and lists[0] and all([len(each) in (0, len(lists[0])) for each in lists])
    for index, first in enumerate(lists[0] if fits else ()):
        row = [each[index] for each in lists if each]
        if first is None or not all([other is None or _goes_with(first, other) for other in row]):
            fits = False
            break
        columns, indices = groups.setdefault((first.device, first.dtype), ([[] for _ in lists], []))
        for column, each in zip(columns, lists, strict=True):
            column += each[index : index + 1]
        if with_indices:
            indices.append(index)
    return groups if fits else untraced(OPAQUE, _group_natively, lists, with_indices)


def _goes_with(first: torch.Tensor, other: torch.Tensor) -> bool:
    counters = (torch.float32, torch.float64)
    return other.device == first.device and (other.dtype is first.dtype or other.dtype in counters)
