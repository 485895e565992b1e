"""There is no forward mode, and this is where the tracer checks that none is active."""

from torch._subset import module_getattr

_current_level = -1
__getattr__ = module_getattr(__name__)
