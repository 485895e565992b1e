"""Global state, under the private names by which the bridge and the tracer know PyTorch's."""

import contextlib
import threading
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from torch import _natives, _types
from torch._subset import absent, module_getattr

from vkcompile._engine import builtin as core

TensorBase = _natives.TensorBase
_VariableFunctions = _nn = _linalg = _special = _fft = _natives.functions
DisableTorchFunction = contextlib.nullcontext


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.next_node_number = 0
        self.keeps_graph = True
        # The settings of other devices than the CPU, which change no op.
        self.autocast_devices: dict[str, bool] = {}
        self.autocast_dtypes: dict[str, _types.dtype] = {}


state = _ThreadState()


def _native(implementation: Any, name: str | None = None) -> Any:
    name = name or implementation.__name__
    globals()[name] = made = _natives.wrap(name, implementation)
    return made


is_grad_enabled = _native(core.grad_enabled, "is_grad_enabled")
_set_grad_enabled = _native(core.set_grad_enabled, "_set_grad_enabled")
is_inference_mode_enabled = _native(core.inference_mode, "is_inference_mode_enabled")


@_native
def get_default_dtype() -> _types.dtype:
    return _types.DTYPES[core.default_dtype()]


@_native
def set_default_dtype(d: _types.dtype) -> None:
    if not isinstance(d, _types.dtype) or not d.is_floating_point:
        raise TypeError("only a floating-point dtype can be the default")
    core.set_default_dtype(d._number)


@_native
def is_autocast_enabled(device_type: str = "cuda") -> bool:
    if device_type == "cpu":
        return core.autocast_enabled()
    return state.autocast_devices.get(device_type, False)


@_native
def set_autocast_enabled(device_type: str, enabled: bool) -> None:
    if device_type == "cpu":
        core.set_autocast_enabled(enabled)
    else:
        state.autocast_devices[device_type] = enabled


@_native
def get_autocast_dtype(device_type: str) -> _types.dtype:
    if device_type == "cpu":
        return _types.DTYPES[core.autocast_type()]
    return state.autocast_dtypes.get(device_type, _types.BY_NAME["float16"])


@_native
def set_autocast_dtype(device_type: str, dtype: _types.dtype) -> None:
    if device_type == "cpu":
        core.set_autocast_type(dtype._number)
    else:
        state.autocast_dtypes[device_type] = dtype


@_native
def _increment_version(tensors: Iterable[Any]) -> None:
    for tensor in tensors:
        core.set_version(tensor, core.version(tensor) + 1)


def _set_versions(tensors: Iterable[Any], versions: Iterable[int]) -> None:
    for tensor, version in zip(tensors, versions, strict=True):
        core.set_version(tensor, version)


def _constant(value: object) -> Any:
    return lambda *arguments: value


# There are no modes, transforms, overrides or profiler to be active.
for _name in (
    "_is_torch_function_mode_enabled _is_tracing _are_functorch_transforms_active"
    " _has_torch_function _has_torch_function_unary _has_torch_function_variadic"
).split():
    _native(False, _name)
_native(int, "_len_torch_dispatch_stack")
_native(_constant(None), "_get_dispatch_mode")
_TorchDispatchModeKey = SimpleNamespace(PROXY=None)
_functorch = SimpleNamespace(is_functorch_wrapped_tensor=_constant(False))
_autograd = SimpleNamespace(
    _get_current_graph_task_keep_graph=lambda: state.keeps_graph,
    _get_sequence_nr=lambda: state.next_node_number,
    _profiler_enabled=_constant(False),
    _top_saved_tensors_default_hooks=_constant(None),
    _unsafe_set_version_counter=_set_versions,
)
_native(True, "_get_flash_sdp_enabled")
_group_tensors_by_device_and_dtype = absent("torch._C._group_tensors_by_device_and_dtype")

__getattr__ = module_getattr(__name__)
