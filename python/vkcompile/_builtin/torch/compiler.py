"""PyTorch's compiler API, meaning vkcompile. The tracer loads when something is first compiled."""

import importlib
from collections.abc import Callable
from typing import Any

from torch._subset import module_getattr

import vkcompile
from vkcompile import allow_in_graph, assume_constant_result, disable, is_compiling, set_stance

__all__ = ["allow_in_graph", "assume_constant_result", "disable", "is_compiling", "set_stance"]

is_dynamo_compiling = is_compiling


def is_exporting() -> bool:
    return False


def _installed(name: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        vkcompile._load()
        return getattr(importlib.import_module("vkcompile._install"), name)(*args, **kwargs)

    return call


compile, list_backends = _installed("_compile"), _installed("_list_backends")
set_default_backend = _installed("_set_default_backend")


def reset() -> None:
    vkcompile.reset()


def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return vkcompile.cond(pred, true_fn, false_fn, operands)


def while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
    return vkcompile.while_loop(cond_fn, body_fn, carried_inputs)


__getattr__ = module_getattr(__name__)
