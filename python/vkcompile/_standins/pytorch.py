"""The parts of PyTorch that are Python-level machinery rather than tensor ops."""

from typing import Any

import torch

from vkcompile._engine import BREAK_KINDS
from vkcompile._resident import DeviceTensor
from vkcompile._standins.intrinsics import (
    ABSENT,
    OPAQUE,
    exact_type,
    guarded,
    special,
    tuple_of_type,
    untraced,
)
from vkcompile._standins.registry import Function, replaces

_TENSOR, _PARAMETER, _SIZE = torch.Tensor, torch.nn.Parameter, torch.Size
_is_mode_active = torch._C._is_torch_function_mode_enabled
_UNUSUAL = BREAK_KINDS["UnusualTensor"]


def peculiarities(tensor: torch.Tensor) -> tuple[Any, ...]:
    """What can make a tensor of a plain type impossible to trace."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return tensor.device, tensor.layout, tensor.dtype, tensor.is_nested, tensor.is_neg(), is_wrapped


def is_plain_tensor(value: object) -> bool:
    kind = exact_type(value)
    return kind is _TENSOR or kind is _PARAMETER or kind is DeviceTensor


def any_overrides(values: Any) -> bool:
    if guarded(_is_mode_active):
        return True
    for value in values:
        if not is_plain_tensor(value) and special(value, "__torch_function__") is not ABSENT:
            return True
    return False


def _register_override_test(native: Function, takes_sequence: bool) -> None:
    @replaces(native)
    def test(*args: Any) -> Any:
        return (
            untraced(_UNUSUAL, native, *args)
            if any_overrides(args[0] if takes_sequence else args)
            else False
        )


_register_override_test(torch._C._has_torch_function, True)
_register_override_test(torch._C._has_torch_function_unary, False)
_register_override_test(torch._C._has_torch_function_variadic, False)


@replaces(_SIZE)
def _make_size(sizes: Any = (), /) -> Any:
    sizes = tuple(sizes)
    for size in sizes:
        if type(size) is not int:
            return untraced(_UNUSUAL, _SIZE, sizes)
    return tuple_of_type(_SIZE, sizes)


def _register_size_method(name: str, on_tuple: Function) -> None:
    native = vars(_SIZE).get(name)

    def apply(self: torch.Size, other: Any) -> Any:
        result = on_tuple(self, other)
        return _SIZE(result) if type(result) is tuple else result

    if native is not None:
        replaces(native)(apply)


_register_size_method("__getitem__", tuple.__getitem__)
_register_size_method(
    "__add__",
    lambda self, other: tuple(self) + tuple(other) if isinstance(other, tuple) else NotImplemented,
)
_register_size_method(
    "__radd__",
    lambda self, other: tuple(other) + tuple(self) if isinstance(other, tuple) else NotImplemented,
)


def keep_method(original: Function, method: Any, module: Any, call_impl: Any) -> Any:
    """Inside compiled code, a compiled module's method is traced like any other."""
    return method


def ask_on_each_run(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """For a question about the machine or the process, whose answer no segment changes."""
    is_simple = not kwargs and all([arg is None or isinstance(arg, (str, tuple)) for arg in args])
    if is_simple and not guarded(_is_mode_active):
        return guarded(original, *args)
    return untraced(OPAQUE, original, *args, **kwargs)
