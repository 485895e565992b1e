"""Makes PyTorch's compiler API mean vkcompile."""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import (
    _backends,
    _compiled,
    _config,
    _control_flow,
    _controls,
    _dynamo_shell,
    _errors,
    _size_marks,
)

type Function = Callable[..., Any]

_REAL_COMPILE = torch.compile
_TORCH = os.path.dirname(torch.__file__) + os.sep
_PASS_ON_USERS_CALLS = (torch.nn.Module.compile.__code__, torch.compiler.compile.__code__)


_default_backend: object = None


def _set_default_backend(backend: object) -> None:
    global _default_backend
    _default_backend = backend


def _is_for_torch() -> bool:
    """Whether PyTorch wants TorchDynamo for its own ends, as `flex_attention` and `scan` do."""
    caller = sys._getframe(2).f_code
    return caller.co_filename.startswith(_TORCH) and caller not in _PASS_ON_USERS_CALLS


def _compile(
    model: Function | None = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: object = None,
    disable: bool = False,
    recompile_limit: int | None = None,
    # These tune Inductor or TorchDynamo's caches, and change no result.
    mode: str | None = None,
    options: object = None,
    name: str | None = None,
    isolate_recompiles: bool = False,
    dynamic_shapes: object = None,
) -> Any:
    def apply(target: Function) -> Any:
        if disable or torch._dynamo.config.disable or os.environ.get("TORCHDYNAMO_DISABLE") == "1":
            return target
        if isinstance(target, type):
            target.__call__ = apply(target.__call__)  # type: ignore[method-assign]
            return target
        chosen = _backends.translate(_default_backend if backend is None else backend)
        compiled = _compiled.compile(target, backend=chosen, fullgraph=fullgraph, dynamic=dynamic)
        if recompile_limit is not None:
            entry = compiled._compiled if isinstance(target, torch.nn.Module) else compiled
            entry._limit_recompiles(_config.checked_limit(recompile_limit))
        return compiled

    return apply if model is None else apply(model)


@functools.wraps(_compile, assigned=())
def compile(*args: Any, **kwargs: Any) -> Any:
    """`vkcompile.compile`, with the arguments of `torch.compile`."""
    chosen: Function = _REAL_COMPILE if _is_for_torch() else _compile
    return chosen(*args, **kwargs)


def optimize(backend: object = None, *, nopython: bool = False, **options: Any) -> Any:
    if _is_for_torch():
        real = importlib.import_module("torch._dynamo.eval_frame").optimize
        return real(backend, nopython=nopython, **options)
    return _compile(backend=backend, fullgraph=nopython, **options)


def explain(fn: Function, *args: Any, **kwargs: Any) -> Any:
    run = _compiled.explain(fn)
    return run(*args, **kwargs) if args or kwargs else run


def _list_backends(exclude_tags: object = None) -> list[str]:
    return list(_backends.NAMES)


def _ignore_hint(*args: Any, **kwargs: Any) -> None:
    """For hints that vkcompile has no use for, such as which addresses will stay."""


def _open_shell(lasting: dict[str, Any]) -> None:
    controls = (
        "allow_in_graph assume_constant_result disable error_on_graph_break graph_break"
        " is_compiling skip_frame step_unsupported"
    )
    marks = "mark_dynamic mark_static mark_unbacked maybe_mark_dynamic"
    decorators = {
        **{name: getattr(_controls, name) for name in controls.split()},
        **{name: getattr(_size_marks, name) for name in marks.split()},
        "mark_static_address": _ignore_hint,
        **dict.fromkeys(["dont_skip_tracing", "nonstrict_trace"], _controls.allow_in_graph),
    }
    support = {"is_dynamo_supported": lambda: True}
    submodules: dict[str, dict[str, Any]] = {
        "decorators": decorators | lasting,
        "eval_frame": support | lasting,
        "exc": {
            "UncapturedHigherOrderOpError": _errors.UncapturedHigherOrderOpError,
            "Unsupported": _errors.Unsupported,
        },
        "external_utils": {"is_compiling": _controls.is_compiling},
        "utils": {},
    }
    _dynamo_shell.Shell(decorators | support, submodules, lasting)


def _replace_control_flow() -> None:
    homes = ("torch", "torch._higher_order_ops", "functorch.experimental.control_flow")
    for ours in (_control_flow.cond, _control_flow.while_loop):
        name = ours.__name__
        for home in (*homes, f"torch._higher_order_ops.{name}"):
            if home in sys.modules and name in vars(sys.modules[home]):
                vars(sys.modules[home])[name] = ours


def install() -> None:
    """Makes `torch.compile`, `torch.compiler`, `torch._dynamo` and control flow mean vkcompile."""
    if vars(torch)["compile"] is compile:
        return
    # The tracer knows TorchDynamo's own markers, so only these have to stay replaced.
    lasting = {
        "OptimizedModule": _compiled.CompiledModule,
        "explain": explain,
        "list_backends": _list_backends,
        "optimize": optimize,
        "reset": _compiled.reset,
        "set_stance": _config.set_stance,
    }
    if _dynamo_shell.PACKAGE in sys.modules:
        vars(torch._dynamo).update(lasting)
    else:
        _open_shell(lasting)
    importlib.import_module("torch._dynamo.config")
    vars(torch.compiler).update(
        cudagraph_mark_step_begin=_ignore_hint,
        get_default_backend=lambda: _default_backend or "auto",
        set_default_backend=_set_default_backend,
    )
    vars(torch).update(compile=compile)
    _replace_control_flow()
