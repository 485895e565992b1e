from torch._subset import module_getattr

from vkcompile import UncapturedHigherOrderOpError, Unsupported

__all__ = ["UncapturedHigherOrderOpError", "Unsupported"]
__getattr__ = module_getattr(__name__)
