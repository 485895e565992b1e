"""TorchDynamo's markers and controls, meaning vkcompile's."""

from torch._dynamo import config, exc
from torch._subset import module_getattr
from torch.compiler import _installed, list_backends, reset

from vkcompile import (
    allow_in_graph,
    assume_constant_result,
    disable,
    error_on_graph_break,
    graph_break,
    is_compiling,
    set_stance,
    skip_frame,
    step_unsupported,
)
from vkcompile._size_marks import mark_dynamic, mark_static, mark_unbacked, maybe_mark_dynamic

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "error_on_graph_break",
    "exc",
    "graph_break",
    "is_compiling",
    "list_backends",
    "mark_dynamic",
    "mark_static",
    "mark_unbacked",
    "maybe_mark_dynamic",
    "reset",
    "set_stance",
    "skip_frame",
    "step_unsupported",
]

explain, optimize = _installed("explain"), _installed("optimize")
__getattr__ = module_getattr(__name__)
