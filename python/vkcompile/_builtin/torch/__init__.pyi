# Most names come from the op table when the package is imported.

from typing import Any

from torch._types import device as device
from torch._types import dtype as dtype

def __getattr__(name: str) -> Any: ...
