"""`torch.optim`."""

from .._subset import module_getattr
from . import lr_scheduler
from ._algorithms import SGD, Adam, AdamW, RMSprop
from .optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
__getattr__ = module_getattr(__name__)
