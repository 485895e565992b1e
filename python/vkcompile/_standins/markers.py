"""Replacements for Python functions that mean something to a tracer. Each is given the original."""

from typing import Any

from vkcompile._standins.intrinsics import called_by_user
from vkcompile._standins.registry import Function


def is_compiling(original: Function) -> bool:
    # PyTorch's own code takes short cuts for its compiler that change what it does.
    return called_by_user()


def call_wrapped(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return original.__wrapped__(*args, **kwargs)


def cond(
    original: Function, pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()
) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)
