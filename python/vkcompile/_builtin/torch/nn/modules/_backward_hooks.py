"""Runs a module's backward hooks, from identity nodes around one call of it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

type Gradients = tuple[Tensor | None, ...]


class _Tap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, on_gradients: Callable[[Any], Any], *tensors: Tensor) -> Any:
        ctx.on_gradients = on_gradients
        ctx.set_materialize_grads(False)
        return tuple(tensor.view_as(tensor) for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, *ctx.on_gradients(gradients)


def _places(values: tuple[Any, ...]) -> list[int]:
    return [
        i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad
    ]


def _tapped(values: tuple[Any, ...], change: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """The same values, whose gradients go through `change`."""
    places, count = _places(values), len(values)

    def on_gradients(gradients: Gradients) -> Gradients:
        found = dict(zip(places, gradients, strict=True))
        changed = change(tuple(found.get(i) for i in range(count)))
        return tuple(changed[i] for i in places)

    if not places or not torch.is_grad_enabled():
        return values
    tapped = dict(zip(places, _Tap.apply(on_gradients, *[values[i] for i in places]), strict=True))
    return tuple(tapped.get(i, value) for i, value in enumerate(values))


class BackwardHooks:
    def __init__(self, module: Any, args: tuple[Any, ...]) -> None:
        self._module, self._input_count = module, len(args)
        self._before = list(module._backward_pre_hooks.values())
        self._after = list(module._backward_hooks.values())
        self._has_inputs = bool(_places(args))
        self._of_outputs: Gradients | None = None

    def _run(self, hooks: list[Any], gradients: Gradients, *more: Gradients) -> Gradients:
        for hook in hooks:
            changed = hook(self._module, gradients, *more)
            if changed is not None and len(changed) != len(gradients):
                raise RuntimeError(
                    f"a backward hook gave {len(changed)} gradients in place of {len(gradients)}"
                )
            gradients = gradients if changed is None else changed
        return gradients

    def _on_outputs(self, gradients: Gradients) -> Gradients:
        self._of_outputs = gradients = self._run(self._before, gradients)
        if not self._has_inputs:
            self._on_inputs((None,) * self._input_count)
        return gradients

    def _on_inputs(self, gradients: Gradients) -> Gradients:
        of_outputs, self._of_outputs = self._of_outputs, None
        return gradients if of_outputs is None else self._run(self._after, gradients, of_outputs)

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        return _tapped(args, self._on_inputs)

    def watch_result(self, result: Any) -> Any:
        if not isinstance(result, tuple):
            return _tapped((result,), self._on_outputs)[0]
        return getattr(result, "_make", tuple)(_tapped(result, self._on_outputs))
