"""Compiles the functions that PyTorch's autograd calls back, with the running call's options."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import _engine

type Function = Callable[..., Any]


def _companion() -> Any:
    """A compiled function like the running one. Nodes keep it, so it must not hold the model."""
    entry = _engine.running_entry()
    if entry._companion is None:
        entry._companion = type(entry)(_companion, *entry._settings)
        entry._companion._companion, entry._companion._twins = entry._companion, {}
    return entry._companion


def _compiled(function: Function) -> Function:
    compiled: Any = functools.partial(_companion()._call, function)
    compiled.__wrapped__ = function  # PyTorch reads `forward`'s signature
    return compiled  # type: ignore[no-any-return]


class _Unannounced:
    """Comes first among a class's bases, so that the others' `__init_subclass__` does not run."""

    def __init_subclass__(cls) -> None:
        pass


def _subclass(base: type, **attributes: Any) -> Any:
    attributes.update(__module__=base.__module__, __qualname__=base.__qualname__)
    return type.__new__(type(base), base.__name__, (_Unannounced, base), attributes)


def apply_compiled(kind: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`kind.apply`, through a subclass whose own methods are compiled."""
    own = {
        name: getattr(kind, name)
        for name in ("forward", "setup_context", "backward", "vjp")
        if getattr(kind, name) is not getattr(torch.autograd.Function, name)
    }
    twins, key = _companion()._twins, (kind, *own.values())
    if key not in twins:
        twin = _subclass(kind, **{name: staticmethod(_compiled(f)) for name, f in own.items()})
        twin._backward_cls = _subclass(kind._backward_cls, _forward_cls=twin, _is_captured=True)
        twins[key] = twin
    return vars(torch._C._FunctionBase)["apply"](twins[key], *args, **kwargs)


def checkpoint_compiled(checkpoint: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return checkpoint(_compiled(args[0]), *args[1:], **kwargs)
