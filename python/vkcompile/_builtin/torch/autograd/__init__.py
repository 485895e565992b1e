"""Reverse-mode differentiation."""

from typing import Any

import torch
from torch import Tensor
from torch._subset import module_getattr, unsupported
from torch.autograd import _attributes, _history, forward_ad, function
from torch.autograd._pass import Pass
from torch.autograd.function import Function
from torch.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "_attributes",
    "backward",
    "enable_grad",
    "forward_ad",
    "function",
    "grad",
    "inference_mode",
    "no_grad",
    "set_grad_enabled",
]


def _as_tuple(tensors: Any) -> tuple[Any, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output.numel() != 1:
            raise RuntimeError("grad can be implicitly created only for scalar outputs")
        return torch.ones_like(output)
    if not isinstance(given, Tensor):
        raise TypeError(f"a gradient must be a Tensor or None, not {type(given).__name__}")
    if given.shape != output.shape:
        raise RuntimeError(
            f"Mismatch in shape: the gradient has {given.shape}, and its output {output.shape}"
        )
    return given


def _edges(tensors: tuple[Tensor, ...]) -> list[_history.Edge]:
    edges = [_history.edge_of(tensor) for tensor in tensors]
    if _history.NO_EDGE in edges:
        raise RuntimeError(
            f"element {edges.index(_history.NO_EDGE)} of tensors does not require grad and does not"
            " have a grad_fn"
        )
    return edges


def _run(outputs: Any, seeds: Any, inputs: Any, stores: bool, retains: Any, creates: bool) -> Pass:
    outputs = _as_tuple(outputs)
    seeds = (None,) * len(outputs) if seeds is None else _as_tuple(seeds)
    if len(seeds) != len(outputs):
        raise RuntimeError(f"there are {len(outputs)} outputs and {len(seeds)} gradients")
    if inputs == ():
        raise RuntimeError("`inputs` cannot be empty")
    work = Pass(_edges(outputs), None if inputs is None else _edges(inputs), stores)
    work.run(list(map(_seed, outputs, seeds)), creates if retains is None else retains, creates)
    return work


def backward(
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    grad_variables: Any = None,
    inputs: Any = None,
) -> None:
    if inputs is not None:
        inputs = _as_tuple(inputs)
        for tensor in inputs:
            tensor.retain_grad()
    seeds = grad_variables if grad_tensors is None else grad_tensors
    _run(tensors, seeds, inputs, True, retain_graph, create_graph)


def grad(
    outputs: Any,
    inputs: Any,
    grad_outputs: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor | None, ...]:
    if is_grads_batched:
        raise unsupported("torch.autograd.grad(is_grads_batched=True)")
    inputs = _as_tuple(inputs)
    edges = _edges(inputs)
    found = _run(outputs, grad_outputs, inputs, False, retain_graph, create_graph).found
    gradients = [found.get(edge) for edge in edges]
    for position, gradient in enumerate(gradients):
        if gradient is None and materialize_grads:
            gradients[position] = torch.zeros_like(inputs[position], requires_grad=create_graph)
        elif gradient is None and not allow_unused:
            raise RuntimeError(
                f"the tensor at index {position} appears to not have been used in the graph;"
                " allow_unused=True gives None for it"
            )
    return tuple(gradients)


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    return data.detach().requires_grad_(requires_grad)


__getattr__ = module_getattr(__name__)
