"""What may be done with a number that only a run will know, such as the result of `item`."""

import math
import operator
import warnings
from typing import Any

import torch
from torch import Tensor, is_grad_enabled

from vkcompile import _resident as resident
from vkcompile._standins.instructions import build_string
from vkcompile._standins.intrinsics import RAISES, untraced
from vkcompile._standins.registry import Function, replaces

__all__ = ["Tensor", "is_grad_enabled", "resident", "torch"]

requires_grad = Tensor.requires_grad


def _operators(stems: str) -> set[object]:
    """These operators, as functions, in place and as methods of the number types."""
    names = [f"__{prefix}{stem}__" for stem in stems.split() for prefix in ("", "i", "r")]
    owners = (operator, int, float, bool)
    return {vars(owner)[name] for owner in owners for name in names if name in vars(owner)}


def is_moderate(number: float) -> bool:
    """Whether every format for numbers takes it."""
    return abs(number) < 1e300


def part_of_result(index: int, function: Function, *args: object) -> Any:
    return function(*args)[index]


# Functions of numbers that never raise, and those that raise only for an int too large for a float.
TOTAL = {
    *_operators("lt le eq ne gt ge neg pos abs and or xor not bool invert"),
    *(abs, all, any, bool, max, min, operator.truth, is_moderate, float.is_integer),
    *(tuple.__contains__, list.__contains__),
}
TOTAL_IF_INTS_FIT = {*_operators("add sub mul float"), float, sum}
DIVISIONS = {operator.truediv, operator.itruediv}
GIVE_PAIRS = {*_operators("divmod"), divmod, math.frexp, math.modf}
# The type of each one's result shows on a few samples.
ARITHMETIC = {
    *TOTAL,
    *TOTAL_IF_INTS_FIT,
    *GIVE_PAIRS,
    *_operators("truediv floordiv mod pow lshift rshift int round trunc floor ceil"),
    *(int, pow, round, int.bit_length, int.bit_count),
    *[value for value in vars(math).values() if type(value) is type(abs)],
}

_STR_METHODS = (
    "__add__ __mod__ capitalize center format join ljust lower lstrip removeprefix removesuffix"
    " replace rjust rstrip strip title upper zfill"
)
TEXT = {
    *(ascii, bin, format, hex, oct, repr, str, build_string, float.hex),
    *(operator.add, operator.iadd, operator.concat, operator.mod, operator.imod),
    *[vars(str)[name] for name in _STR_METHODS.split()],
    *[
        vars(kind)[name]
        for kind in (bool, int, float, str, tuple, list, dict)
        for name in ("__format__", "__repr__", "__str__")
        if name in vars(kind)
    ],
}
# A call that makes text of these can make text of any value of their types. The str is no valid
# template or format, and the int is no valid width or character. `object` is an int or a float.
SAMPLES = {bool: True, int: -(2**64), float: math.nan, str: "{%", object: -(2**64)}
FINITE_SAMPLES = {**SAMPLES, float: 0.5, object: 0.5}
# A call that fails even on these is the program's error.
EASY_SAMPLES = {bool: True, int: 1, float: 0.5, object: 1}

with torch.inference_mode(False):
    SAMPLE_FLOAT_TENSOR = torch.tensor(math.nan, device="cpu")
    SAMPLE_INT_TENSOR = torch.tensor(-(2**63), device="cpu")
    SAMPLE_MATRIX = torch.empty(0, 0, device="cpu")
    NEEDS_GRADIENT = torch.zeros((), device="cpu", requires_grad=True)

# These make a tensor of their last argument, with a dtype that follows from it.
CREATORS = {torch.tensor, torch.as_tensor, torch.full}
ELEMENTWISE = {
    torch.equal: torch.eq,
    Tensor.equal: Tensor.eq,
    torch.allclose: torch.isclose,
    Tensor.allclose: Tensor.isclose,
}


def call_with_keywords(function: Function, names: tuple[str, ...], *values: object) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


@replaces(Tensor._is_all_true)
def _is_all_true(self: Tensor) -> Any:
    return self.all() if self.dtype is torch.bool else untraced(RAISES, Tensor._is_all_true, self)


_SIZE_CHECK_IS_DEPRECATED = vars(torch._check_is_size)["__deprecated__"]


@replaces(torch._check_is_size)
def _check_is_size(i: int, message: Any = None, *, max: int | None = None) -> None:
    warnings.warn(_SIZE_CHECK_IS_DEPRECATED, FutureWarning, stacklevel=1)  # this frame is hidden
    torch._check(i >= 0, message)
    if max is not None:
        torch._check(i <= max, message)
