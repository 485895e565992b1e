"""The ops of the table whose names start with `special_`."""

from torch._natives import with_prefix
from torch._subset import module_getattr

globals().update(with_prefix("special_"))
__getattr__ = module_getattr(__name__)
