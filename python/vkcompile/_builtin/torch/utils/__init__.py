"""`torch.utils`."""

import importlib
from types import ModuleType

from .._subset import missing


def __getattr__(name: str) -> ModuleType:
    if name not in ("_pytree", "checkpoint", "data", "hooks"):
        raise missing(f"{__name__}.{name}")
    return importlib.import_module(f"{__name__}.{name}")
