"""`assert_close`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch._subset import module_getattr

# Relative and absolute. Other dtypes must be equal.
_TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}


def _as_tensor(value: Any) -> torch.Tensor:
    return torch.as_tensor(value, dtype=torch.float64 if type(value) is float else None).detach()


def _difference(actual: Any, expected: Any, **options: Any) -> str | None:
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            return f"The keys differ: {list(actual)} and {list(expected)}"
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(actual, Sequence) and isinstance(expected, Sequence) and type(actual) is not str:
        if len(actual) != len(expected):
            return f"The lengths differ: {len(actual)} and {len(expected)}"
        found = (_difference(a, b, **options) for a, b in zip(actual, expected, strict=True))
        return next(filter(None, found), None)
    if actual is None or expected is None:
        return None if actual is expected else "Only one of the values is None"
    return _tensor_difference(_as_tensor(actual), _as_tensor(expected), **options)


def _tensor_difference(
    a: torch.Tensor,
    b: torch.Tensor,
    tolerances: tuple[Any, Any],
    equal_nan: bool,
    check_dtype: bool,
    check_stride: bool,
) -> str | None:
    for name, is_checked, ours, theirs in (
        ("shapes", True, a.shape, b.shape),
        ("dtypes", check_dtype, a.dtype, b.dtype),
        ("strides", check_stride, a.stride(), b.stride()),
    ):
        if is_checked and ours != theirs:
            return f"The {name} differ: {ours} and {theirs}"
    if tolerances[0] is None:
        tolerances = max(_TOLERANCES.get(each.dtype, (0, 0)) for each in (a, b))
    common = torch.promote_types(a.dtype, b.dtype)
    wrong = ~torch.isclose(a.to(common), b.to(common), *tolerances, equal_nan=equal_nan)
    if not wrong.any():
        return None
    greatest = (a.double() - b.double())[wrong].abs().max().item()
    return (
        f"{int(wrong.sum())} of {a.numel()} elements are not close; they differ by up to {greatest}"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_stride: bool = False,
    msg: Any = None,
) -> None:
    if (rtol is None) != (atol is None):
        raise ValueError("give both rtol and atol, or neither")
    options = {"equal_nan": equal_nan, "check_dtype": check_dtype, "check_stride": check_stride}
    if problem := _difference(actual, expected, tolerances=(rtol, atol), **options):
        raise AssertionError(msg(problem) if callable(msg) else msg or problem)


__getattr__ = module_getattr(__name__)
