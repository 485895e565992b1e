"""`torch.nn.functional`: PyTorch's Python signatures and checks, over the op table."""

from ..._subset import module_getattr
from ._activations import *  # noqa: F403
from ._linear import *  # noqa: F403
from ._losses import *  # noqa: F403
from ._norms import *  # noqa: F403
from ._spatial import *  # noqa: F403

__getattr__ = module_getattr(__name__)
