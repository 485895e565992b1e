"""`torch.nn`."""

from .._subset import module_getattr
from . import functional as functional
from . import init as init
from . import modules as modules
from . import utils as utils
from .parameter import Buffer as Buffer
from .parameter import Parameter as Parameter

globals().update(modules.LAYERS)
__getattr__ = module_getattr(__name__)
