"""The layers."""

from typing import Any

from ..._subset import module_getattr
from . import (
    activation,
    attention,
    batchnorm,
    container,
    conv,
    linear,
    loss,
    module,
    normalization,
    pooling,
    reshaping,
    rnn,
    transformer,
)

LAYERS: dict[str, Any] = {
    name: value
    for file in (
        *(activation, attention, batchnorm, container, conv, linear, loss, module),
        *(normalization, pooling, reshaping, rnn, transformer),
    )
    for name, value in vars(file).items()
    if isinstance(value, type) and issubclass(value, module.Module) and name[0] != "_"
}
globals().update(LAYERS)
__getattr__ = module_getattr(__name__)
