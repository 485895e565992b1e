"""`torch.utils.data`, in one process."""

from ..._subset import module_getattr
from .dataloader import *  # noqa: F403
from .dataset import *  # noqa: F403
from .sampler import *  # noqa: F403

__getattr__ = module_getattr(__name__)
