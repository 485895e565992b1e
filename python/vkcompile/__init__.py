"""Traces PyTorch programs, resumes after any graph break, and runs the graphs on Vulkan."""

import importlib
from typing import TYPE_CHECKING, Any

from vkcompile import _builtin
from vkcompile._config import config, set_stance
from vkcompile._controls import (
    allow_in_graph,
    assume_constant_result,
    disable,
    error_on_graph_break,
    graph_break,
    is_compiling,
    simulate_engine_bug,
    skip_frame,
    step_unsupported,
)
from vkcompile._engine import VERSION as __version__
from vkcompile._errors import UncapturedHigherOrderOpError, Unsupported
from vkcompile._report import Report

if TYPE_CHECKING:
    from vkcompile._compiled import compile, explain, report, reset
    from vkcompile._control_flow import cond, while_loop
    from vkcompile._size_marks import mark_dynamic, mark_static, maybe_mark_dynamic
    from vkcompile._to_device import DeviceTensor, memory_stats, to_device

__all__ = [
    "DeviceTensor",
    "Report",
    "UncapturedHigherOrderOpError",
    "Unsupported",
    "__version__",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cond",
    "config",
    "disable",
    "error_on_graph_break",
    "explain",
    "graph_break",
    "install",
    "is_compiling",
    "mark_dynamic",
    "mark_static",
    "maybe_mark_dynamic",
    "memory_stats",
    "report",
    "reset",
    "set_stance",
    "simulate_engine_bug",
    "skip_frame",
    "step_unsupported",
    "to_device",
    "while_loop",
]

# These need PyTorch, which takes seconds to import, so they load on first use.
_LAZY = {
    "_compiled": ("compile", "explain", "report", "reset"),
    "_control_flow": ("cond", "while_loop"),
    "_size_marks": ("mark_dynamic", "mark_static", "maybe_mark_dynamic"),
    "_to_device": ("DeviceTensor", "memory_stats", "to_device"),
}


def _load() -> None:
    _builtin.choose(None)
    importlib.import_module("torch")
    importlib.import_module("vkcompile._known")
    for module, names in _LAZY.items():
        loaded = importlib.import_module(f"vkcompile.{module}")
        globals().update({each: getattr(loaded, each) for each in names})


def install(*, torch: str | None = None) -> None:
    """Makes `torch.compile`, `torch.compiler`, `torch._dynamo` and control flow mean vkcompile.

    With no PyTorch installed, or with `torch="builtin"`, `import torch` gives the built-in subset.
    `torch="real"` insists on PyTorch.
    """
    _builtin.choose(torch)
    # The built-in torch has no other compiler to replace.
    if not _builtin.is_active():
        _load()
        importlib.import_module("vkcompile._install").install()


def __getattr__(name: str) -> Any:
    if not any(name in names for names in _LAZY.values()):
        raise AttributeError(f"module 'vkcompile' has no attribute {name!r}")
    _load()
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
