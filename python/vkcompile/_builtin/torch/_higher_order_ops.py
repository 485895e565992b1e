from torch import cond, while_loop
from torch._subset import module_getattr

__all__ = ["cond", "while_loop"]
__getattr__ = module_getattr(__name__)
