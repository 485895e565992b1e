"""Functions that only rearrange their arguments for an op, and the checks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._natives import functions as _ops

__all__ = [
    "_assert",
    "_check",
    "_check_with",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "einsum",
    "is_tensor",
    "meshgrid",
    "norm",
    "split",
    "tensordot",
]


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor)


def _spread(operands: tuple[Any, ...]) -> Any:
    is_packed = len(operands) == 1 and isinstance(operands[0], (list, tuple))
    return operands[0] if is_packed else operands


def einsum(equation: str, *operands: Any) -> Tensor:
    return _ops.einsum(equation, _spread(operands))


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    return _ops.meshgrid(_spread(tensors), indexing=indexing or "ij")


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    return _ops.broadcast_tensors(tensors)


def broadcast_shapes(*shapes: Any) -> torch.Size:
    point = torch.empty(())
    return _ops.broadcast_tensors([point, *[point.expand(shape) for shape in shapes]])[0].shape


def block_diag(*tensors: Tensor) -> Tensor:
    return _ops.block_diag(tensors)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    return _ops.cartesian_prod(tensors)


def atleast_1d(*tensors: Any) -> Any:
    return _ops.atleast_1d(tensors[0] if len(tensors) == 1 else tensors)


def atleast_2d(*tensors: Any) -> Any:
    return _ops.atleast_2d(tensors[0] if len(tensors) == 1 else tensors)


def atleast_3d(*tensors: Any) -> Any:
    return _ops.atleast_3d(tensors[0] if len(tensors) == 1 else tensors)


def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    return tensor.split(split_size_or_sections, dim)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2) -> Tensor:
    if isinstance(dims, int):
        dims = list(range(-dims, 0)), list(range(dims))
    return _ops.tensordot(a, b, list(dims[0]), list(dims[1]))


def norm(
    input: Tensor, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
) -> Tensor:
    if p == "nuc":
        return _ops.linalg_matrix_norm(input, p, dim or (-2, -1), keepdim, dtype=dtype)
    return _ops.linalg_vector_norm(input, 2 if p in ("fro", None) else p, dim, keepdim, dtype=dtype)


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None) -> None:
    if not isinstance(cond, bool):
        raise TypeError(f"cond must be a bool, but got {type(cond)}")
    if not cond:
        raise error_type(
            "Expected cond to be True, but got False" if message is None else message()
        )


def _check(cond: Any, message: Callable[[], str] | None = None) -> None:
    _check_with(RuntimeError, cond, message)
