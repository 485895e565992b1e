"""Enough for a program to find that there is no MPS device, and no cuDNN."""

from types import SimpleNamespace

from torch._subset import module_getattr

mps = SimpleNamespace(is_available=lambda: False, is_built=lambda: False)
cudnn = SimpleNamespace(is_available=lambda: False, benchmark=False, deterministic=False)
__getattr__ = module_getattr(__name__)
