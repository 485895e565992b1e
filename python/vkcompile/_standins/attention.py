"""`sdpa_kernel`, which real PyTorch alone has."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend

from vkcompile._standins.intrinsics import OPAQUE, exact_type, guarded, untraced
from vkcompile._standins.registry import Function

_KERNELS = {
    "cudnn": SDPBackend.CUDNN_ATTENTION,
    "flash": SDPBackend.FLASH_ATTENTION,
    "math": SDPBackend.MATH,
    "mem_efficient": SDPBackend.EFFICIENT_ATTENTION,
    "overrideable": SDPBackend.OVERRIDEABLE,
}
_KERNEL_GETTERS = tuple(getattr(torch._C, f"_get_{name}_sdp_enabled") for name in _KERNELS)
_KERNEL_SETTERS = tuple(getattr(torch._C, f"_set_sdp_use_{name}") for name in _KERNELS)


def choose_attention_kernels(original: Function, backends: Any, set_priority: Any = False) -> Any:
    """`sdpa_kernel` compares members of an enum that is written in C++."""
    chosen = backends if exact_type(backends) is list else [backends]
    if set_priority or any([exact_type(each) is not SDPBackend for each in chosen]):
        return untraced(OPAQUE, original, backends, set_priority)
    return _using_kernels(guarded(_kernel_flags, *chosen))


def _kernel_flags(*chosen: SDPBackend) -> tuple[bool, ...]:
    return tuple(kernel in chosen for kernel in _KERNELS.values())


def _set_kernels(flags: Any) -> None:
    for setter, flag in zip(_KERNEL_SETTERS, flags, strict=True):
        setter(flag)


def _using_kernels(flags: tuple[bool, ...]) -> Iterator[dict[Any, Any]]:
    before = [getter() for getter in _KERNEL_GETTERS]
    _set_kernels(flags)
    try:
        yield {}
    finally:
        _set_kernels(before)
