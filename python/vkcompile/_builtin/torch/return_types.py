"""The named tuples that ops give."""

import collections
from typing import Any

_FIELDS = {
    **dict.fromkeys("cummax cummin max median min nanmedian sort topk".split(), "values indices"),
    "aminmax": "min max",
}


def _describe(result: Any) -> str:
    fields = ",\n".join(f"{name}={getattr(result, name)!r}" for name in result._fields)
    return f"{__name__}.{type(result).__name__}(\n{fields})"


for _name, _fields in _FIELDS.items():
    globals()[_name] = collections.namedtuple(_name, _fields, module=__name__)
    globals()[_name].__repr__ = _describe
