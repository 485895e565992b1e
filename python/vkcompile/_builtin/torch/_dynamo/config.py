"""The settings of TorchDynamo that vkcompile heeds. Setting any other has no effect."""

import contextlib
import os
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from torch._subset import module_getattr

disable = False
verbose = os.environ.get("TORCHDYNAMO_VERBOSE") == "1"
recompile_limit = 8
_config = {"recompile_limit": SimpleNamespace(default=recompile_limit)}


@contextlib.contextmanager
def patch(name: Any = None, value: Any = None, /, **settings: Any) -> Iterator[None]:
    settings |= {name: value} if isinstance(name, str) else name or {}
    before = {key: globals()[key] for key in settings if key in globals()}
    globals().update(settings)
    try:
        yield
    finally:
        for key in settings:
            del globals()[key]
        globals().update(before)


__getattr__ = module_getattr(__name__)
