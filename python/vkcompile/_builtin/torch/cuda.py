"""Enough for a program to find that there is no CUDA device."""

from torch._subset import module_getattr


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """As in PyTorch, this does nothing without a device."""


manual_seed_all = manual_seed
__getattr__ = module_getattr(__name__)
