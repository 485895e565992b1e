"""`Function`: an op whose backward is the program's own."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._subset import module_getattr
from torch.autograd import _history
from torch.autograd._history import NO_EDGE, Gradients, Saved

from vkcompile._engine import builtin as core


class _FunctionBase(_history.Node):
    # The tracer knows a context's fields by their descriptors.
    __slots__ = (
        "dirty_tensors",
        "materialize_grads",
        "needs_input_grad",
        "non_differentiable",
        "saved_for_forward",
        "to_save",
    )
    dirty_tensors: Any
    materialize_grads: bool
    non_differentiable: Any
    saved_for_forward: Any
    to_save: Any
    # These two are native, and are added below.
    apply: ClassVar[Any]
    saved_tensors: ClassVar[Any]
    _saved: list[Saved | None] | None = []
    # For each argument, whether it is a tensor, and so has an edge.
    _has_edge: list[bool]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        node = super().__new__(cls)
        node._forget_marks()
        node.materialize_grads = True
        return node

    def _forget_marks(self) -> None:
        self.dirty_tensors = self.non_differentiable = self.saved_for_forward = self.to_save = None

    def _pull_back(self, gradients: Gradients) -> Gradients:
        if self.materialize_grads:
            gradients = [
                torch.zeros(layout[0], dtype=layout[1]) if given is None and layout else given
                for given, layout in zip(gradients, self._layouts, strict=True)
            ]
        results = self.apply(*gradients)
        results = results if isinstance(results, tuple) else (results,)
        count = len(self._has_edge)
        if len(results) < count or any(each is not None for each in results[count:]):
            raise RuntimeError(
                f"function {self.name()} returned an incorrect number of gradients (expected"
                f" {count}, got {len(results)})"
            )
        pairs = list(zip(results, self._has_edge, strict=False))
        if any(result is not None and not has_edge for result, has_edge in pairs):
            raise RuntimeError(f"{self.name()} returned a gradient for an input that is no tensor")
        return [result for result, has_edge in pairs if has_edge]

    def _release(self) -> None:
        if self._saved:
            self._saved = None


class FunctionCtx:
    dirty_tensors: Any
    non_differentiable: Any
    saved_for_forward: Any
    to_save: Any

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        self.saved_for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        self.dirty_tensors = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self.non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self.materialize_grads = value


class BackwardCFunction(_FunctionBase, FunctionCtx):
    _forward_cls: Any

    def _get_user_fn(self) -> Callable[..., Any]:
        return self._forward_cls.backward

    def apply(self, *gradients: Tensor | None) -> Any:
        return self._get_user_fn()(self, *gradients)


def _is_among(tensor: Tensor, others: Any) -> bool:
    return any(tensor is other for other in others or ())


def _finish_output(node: Any, output: Any, args: Any, bases: Any, is_tracked: bool) -> Any:
    if not isinstance(output, Tensor):
        node._layouts.append(None)
        return output
    is_dirty, is_input = _is_among(output, node.dirty_tensors), _is_among(output, args)
    is_constant = not output.is_floating_point() or _is_among(output, node.non_differentiable)
    is_tracked = is_tracked and not is_constant
    if not is_tracked:
        node._layouts.append(None)
        if output.requires_grad and is_input:
            return output.detach()
        if output.requires_grad and output._viewed is None:
            return output.detach_()
    if is_input and not is_dirty:
        with torch.no_grad():
            output = output.view_as(output)
    if not is_tracked:
        return output
    if is_dirty:
        _history.check_write(output)
    elif output._viewed is not None:
        output._view_kind = _history.ONE_OF_SEVERAL
    output._wants_gradient = False
    node._add_output(output)
    if is_dirty:
        _history.note_write(output, bases.get(id(output), NO_EDGE))
    return output


def _save(node: Any, tensor: Any) -> Saved | None:
    if tensor is None:
        return None
    if not isinstance(tensor, Tensor):
        raise TypeError(f"save_for_backward() takes tensors, not {type(tensor).__name__}")
    if tensor._node is node:
        return Saved(core.alias(Tensor, tensor), tensor._output_number)
    return Saved(tensor, NO_EDGE)


def _call_forward(kind: Any, node: Any, args: Any, kwargs: Any) -> Any:
    with torch.no_grad():
        if kind.setup_context is Function.setup_context:
            return kind.forward(node, *args, **kwargs)
        result = kind.forward(*args)
        kind.setup_context(node, args, result)
        return result


def _apply(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kind.setup_context is not Function.setup_context:
        import inspect

        bound = inspect.signature(kind.forward).bind(*args, **kwargs)
        bound.apply_defaults()
        args, kwargs = bound.args, {}
    given = (*args, *kwargs.values())
    tensors = [each for each in given if isinstance(each, Tensor)]
    is_tracked = core.grad_enabled() and any(map(core.requires_grad, tensors))
    node = kind._backward_cls()
    node._connect([_history.edge_of(each) for each in tensors] if is_tracked else [])
    node._has_edge = [isinstance(each, Tensor) for each in given]
    node.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in given)
    views = [each for each in tensors if is_tracked and each._viewed is not None]
    bases = {id(each): _history.edge_of(each._viewed) for each in views}

    result = _call_forward(kind, node, args, kwargs)
    torch._C._increment_version(node.dirty_tensors or ())
    outputs = result if isinstance(result, tuple) else (result,)
    outputs = tuple(_finish_output(node, each, given, bases, is_tracked) for each in outputs)
    if is_tracked:
        node._saved = [_save(node, each) for each in node.to_save or ()]
    node._forget_marks()
    return outputs if isinstance(result, tuple) else outputs[0]


_FunctionBase.apply = core.native("apply", _apply).class_method(_FunctionBase)
_FunctionBase.saved_tensors = core.native(
    "saved_tensors", lambda node: tuple(_history.unpack_all(node._saved, node))
).attribute(_FunctionBase)
torch._C._FunctionBase = _FunctionBase


class FunctionMeta(type):
    def __init__(cls, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)
        cls._backward_cls = type(f"{name}Backward", (BackwardCFunction,), {"_forward_cls": cls})


class Function(_FunctionBase, FunctionCtx, metaclass=FunctionMeta):
    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a subclass of autograd.Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        raise NotImplementedError("setup_context is not defined")

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise NotImplementedError("a subclass of autograd.Function must define backward")


class _NoSecondDerivative(Function):
    @staticmethod
    def forward(ctx: Any, gradient: Tensor) -> Tensor:
        return gradient.detach()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that is @once_differentiable")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(backward)
    def wrapper(ctx: Any, *gradients: Any) -> Any:
        with torch.no_grad():
            results = backward(ctx, *gradients)
        if not torch.is_grad_enabled() or not any(
            [each is not None and each.requires_grad for each in gradients]
        ):
            return results
        return tuple(
            None if each is None else _NoSecondDerivative.apply(each.detach().requires_grad_())
            for each in (results if isinstance(results, tuple) else (results,))
        )

    return wrapper


__getattr__ = module_getattr(__name__)
