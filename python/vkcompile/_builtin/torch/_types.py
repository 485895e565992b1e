"""Dtypes, devices and the other constants. Each value exists once, so equality is identity."""

import sys
from typing import Any

from vkcompile._engine import builtin as core


class _Constant:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class layout(_Constant):
    __module__ = "torch"


class memory_format(_Constant):
    __module__ = "torch"


class dtype(_Constant):
    __module__ = "torch"

    def __init__(self, name: str, number: int, itemsize: int) -> None:
        super().__init__(name)
        self._number, self.itemsize = number, itemsize
        self.is_floating_point, self.is_complex = "float" in name, False
        self.is_signed = name not in ("bool", "uint8")


# In the order of DType in core/graph/dtype.h.
_SIZES = dict(
    bool=1, uint8=1, int8=1, int16=2, int32=4, int64=8, float16=2, bfloat16=2, float32=4, float64=8
)
DTYPES = [dtype(name, number, _SIZES[name]) for number, name in enumerate(_SIZES)]
BY_NAME = {each._name: each for each in DTYPES}
_OF_PYTHON_TYPE = {bool: BY_NAME["bool"], int: BY_NAME["int64"], float: BY_NAME["float64"]}


def as_dtype(value: Any) -> dtype:
    """None means the default."""
    if value is None:
        return DTYPES[core.default_dtype()]
    if isinstance(value, dtype):
        return value
    if isinstance(value, type) and value in _OF_PYTHON_TYPE:
        return _OF_PYTHON_TYPE[value]
    raise TypeError(f"dtype must be a torch.dtype, not {type(value).__name__}")


_devices: dict[tuple[str, int | None], "device"] = {}


class device:
    __module__ = "torch"
    type: str
    index: int | None

    def __new__(cls, type: Any, index: int | None = None) -> "device":
        if isinstance(type, device):
            return type
        if not isinstance(type, str | int):
            raise TypeError(f"device() needs a string, not {type!r}")
        kind, _, number = (f"cuda:{type}" if isinstance(type, int) else type).partition(":")
        if kind not in ("cpu", "cuda", "meta", "mps", "xpu") or not (number or "0").isdigit():
            raise RuntimeError(f"invalid device string: {type!r}")
        key = kind, int(number) if number else index
        if key not in _devices:
            _devices[key] = made = super().__new__(cls)
            made.type, made.index = key
        return _devices[key]

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> Any:
        return device, (self.type, self.index)


# The bits of the fraction, and the greatest exponent.
_FORMATS = {"float16": (10, 15), "bfloat16": (7, 127), "float32": (23, 127), "float64": (52, 1023)}


class finfo:
    __module__ = "torch"

    def __init__(self, type: Any = None) -> None:
        chosen = as_dtype(type)
        if not chosen.is_floating_point:
            raise TypeError("finfo() needs a floating-point dtype; use iinfo() for integers")
        fraction, exponent = _FORMATS[chosen._name]
        self.dtype, self.bits, self.eps = chosen._name, 8 * chosen.itemsize, 2.0**-fraction
        self.max = min((2 - self.eps) * 2.0**exponent, sys.float_info.max)
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - exponent)
        self.resolution = 10.0 ** -int(fraction * 0.30103)


class iinfo:
    __module__ = "torch"

    def __init__(self, type: Any) -> None:
        chosen = as_dtype(type)
        if "int" not in chosen._name:
            raise TypeError("iinfo() needs an integer dtype; use finfo() for floating-point ones")
        self.dtype, self.bits = chosen._name, 8 * chosen.itemsize
        self.min = -(2 ** (self.bits - 1)) if chosen.is_signed else 0
        self.max = self.min + 2**self.bits - 1
