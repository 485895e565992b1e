"""Makes the native functions, methods and attributes: those of the op table, and a few in Python.

The tracer takes a native callable for one step, and knows it by name.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from vkcompile._engine import builtin as core
from vkcompile._engine import op_listing

type Function = Callable[..., Any]

TensorBase = core.TensorBase
functions = ModuleType("torch._C._VariableFunctions")

_ATTRIBUTES = {
    *"shape ndim dtype itemsize nbytes device layout T H mT mH is_cpu is_cuda is_mps".split(),
    *"is_xla is_ipu is_mtia is_maia is_vulkan is_meta is_sparse is_sparse_csr is_mkldnn".split(),
    *"is_xpu is_quantized is_nested real".split(),
}
_FAMILIES_WITHOUT_METHODS = {
    *"attention convolutions foreach joins losses normalizations padding pooling".split(),
    *"recurrent resampling view_copies".split(),
}
_OPERATORS = (
    "add radd iadd sub isub mul rmul imul truediv itruediv floordiv ifloordiv mod imod matmul and"
    " rand iand or ror ior xor rxor ixor lshift ilshift rshift irshift eq ne lt le gt ge"
)


def _add_table_op(name: str, has_method: bool) -> None:
    native = core.native(name)
    if (made := native.function()) is not None and not name.startswith("__"):
        setattr(functions, name, made)
    if has_method:
        make = native.attribute if name in _ATTRIBUTES else native.method
        setattr(TensorBase, name, make(TensorBase))


def _add_table() -> None:
    has_method = dict.fromkeys([f"__{stem}__" for stem in _OPERATORS.split()], True)
    for family, names in op_listing().items():
        for entry in names:
            name = entry.removeprefix("Tensor.")
            has_method[name] = not (
                family in _FAMILIES_WITHOUT_METHODS
                or name.startswith(("linalg_", "special_", "fft_"))
                or (family == "creation" and not name.startswith("new_"))
            )
            if core.has_op(f"{name}_"):
                has_method[f"{name}_"] = has_method[name]
    for name, flag in has_method.items():
        _add_table_op(name, flag)


_add_table()


def wrap(name: str, implementation: Any) -> Function:
    return core.native(name, implementation).function()


def function(implementation: Function) -> Function:
    """Makes `torch.NAME`. In a compiled graph, an op of the table with that name stands for it."""
    name = implementation.__name__
    setattr(functions, name, wrap(name, implementation))
    return implementation


def method(implementation: Any, name: str | None = None) -> Function:
    name = name or implementation.__name__
    setattr(TensorBase, name, core.native(name, implementation).method(TensorBase))
    return implementation


def function_and_method(implementation: Function) -> Function:
    return method(function(implementation))


def attribute(name: str, getter: Function | None, setter: Function | None = None) -> None:
    """With no getter, the op table reads it."""
    setattr(TensorBase, name, core.native(name, getter).attribute(TensorBase, setter))


def with_prefix(prefix: str) -> dict[str, Function]:
    found = [name for name in vars(functions) if name.startswith(prefix)]
    return {name.removeprefix(prefix): getattr(functions, name) for name in found}
