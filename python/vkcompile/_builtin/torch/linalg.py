"""The ops of the table whose names start with `linalg_`."""

from torch._natives import with_prefix
from torch._subset import module_getattr

globals().update(with_prefix("linalg_"))
__getattr__ = module_getattr(__name__)
