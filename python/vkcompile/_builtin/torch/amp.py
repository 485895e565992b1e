"""Autocast. The op table says which ops it affects."""

import warnings
from typing import Any

import torch
from torch import _C
from torch._subset import module_getattr
from torch.autograd.grad_mode import Decorating


class autocast(Decorating):
    def __init__(
        self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        if device_type not in ("cpu", "cuda", "mps", "xpu"):
            raise RuntimeError(f"autocast does not know the device_type {device_type!r}")
        self.device = device_type
        self.fast_dtype = _C.get_autocast_dtype(device_type) if dtype is None else dtype
        is_possible = device_type == "cpu" and self.fast_dtype in (torch.bfloat16, torch.float16)
        if enabled and not is_possible:
            warnings.warn(
                "autocast is off: it needs the CPU, and bfloat16 or float16", stacklevel=2
            )
        self._enabled = bool(enabled) and is_possible

    def clone(self) -> "autocast":
        return autocast(self.device, self.fast_dtype, self._enabled)

    def __enter__(self) -> "autocast":
        self._before = _C.is_autocast_enabled(self.device), _C.get_autocast_dtype(self.device)
        self._switch(self._enabled, self.fast_dtype)
        return self

    def __exit__(self, *exception: object) -> None:
        self._switch(*self._before)

    def _switch(self, enabled: bool, dtype: torch.dtype) -> None:
        _C.set_autocast_enabled(self.device, enabled)
        _C.set_autocast_dtype(self.device, dtype)


__getattr__ = module_getattr(__name__)
