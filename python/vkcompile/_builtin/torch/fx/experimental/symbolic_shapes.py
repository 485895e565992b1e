from torch._subset import module_getattr


class ConstraintViolationError(RuntimeError):
    """A size does not vary as its mark says."""


__getattr__ = module_getattr(__name__)
