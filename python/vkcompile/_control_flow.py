"""`cond` and `while_loop`. Outside compiled code they compile themselves, for the same errors."""

import functools
import sys
import types
from typing import Any

import torch

from vkcompile import _backends, _engine
from vkcompile._policy import hide_frames
from vkcompile._standins import control_flow
from vkcompile._standins.registry import Function, replaces

_TORCH_COND, _TORCH_WHILE_LOOP = torch.cond, torch.while_loop


class _Standalone(_engine.Entry):
    def __init__(self, meaning: Function, backend: str) -> None:
        super().__init__(_engine.shared_engine(), _backends.open_named(backend), False, None)
        # With code of its own, it has segments of its own.
        self._target = types.FunctionType(meaning.__code__.replace(), meaning.__globals__)


@functools.lru_cache(maxsize=1024)
def _compiled(meaning: Function, backend: str, *use: object) -> Function:
    return _Standalone(meaning, backend)


def _compiled_for_caller(meaning: Function, *functions: object) -> Function:
    """One for each call site and pair of functions, so that none counts as another's recompile."""
    site = sys._getframe(1).f_back
    kinds: list[Any] = [
        each.__code__ if type(each) is types.FunctionType else type(each) for each in functions
    ]
    place = (site.f_code, site.f_lineno) if site else None
    return _compiled(meaning, _backends.override or "eager", place, *kinds)


def _is_for_torch() -> bool:
    """Whether one of PyTorch's own tracers or transforms is at work."""
    return (
        torch.compiler.is_dynamo_compiling()
        or torch.compiler.is_exporting()
        or torch._C._are_functorch_transforms_active()
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    )


def cond(pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()) -> Any:
    """`true_fn(*operands) if pred else false_fn(*operands)`, with both branches in one graph."""
    if _is_for_torch():
        return _TORCH_COND(pred, true_fn, false_fn, operands)
    run = control_flow.cond
    if isinstance(pred, torch.Tensor):
        run = _compiled_for_caller(run, true_fn, false_fn)
    try:
        return run(pred, true_fn, false_fn, operands)
    except BaseException as error:
        hide_frames(error)
        raise


def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: Any) -> tuple[Any, ...]:
    """Repeats `carried = body_fn(*carried)` while `cond_fn(*carried)`, inside one graph."""
    if _is_for_torch():
        return _TORCH_WHILE_LOOP(cond_fn, body_fn, carried_inputs)  # type: ignore[no-any-return, no-untyped-call]
    run = _compiled_for_caller(control_flow.while_loop, cond_fn, body_fn)
    try:
        return run(cond_fn, body_fn, carried_inputs)  # type: ignore[no-any-return]
    except BaseException as error:
        hide_frames(error)
        raise


replaces(cond)(control_flow.cond)
replaces(while_loop)(control_flow.while_loop)
