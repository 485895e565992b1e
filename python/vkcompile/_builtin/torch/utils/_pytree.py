"""No class can be registered as a container, and this is where the tracer would find one."""

from torch._subset import module_getattr

SUPPORTED_NODES: dict[type, object] = {}
__getattr__ = module_getattr(__name__)
