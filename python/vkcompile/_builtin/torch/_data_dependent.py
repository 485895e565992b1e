"""Ops whose results' sizes, or Python values, depend on the elements."""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch._natives import function, function_and_method, method
from torch._recovery import OTHER_FORMS


@function_and_method
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    flags = bytes(memoryview((input != 0).reshape(-1)))
    flat = torch.tensor(list(itertools.compress(itertools.count(), flags)), dtype=torch.int64)
    if input.ndim == 0:
        return (flat,) if as_tuple else flat.new_empty(len(flat), 0)
    positions = []
    for size in reversed(input.shape[1:]):
        positions.append(flat % max(size, 1))
        flat = flat // max(size, 1)
    columns = (flat, *reversed(positions))
    return columns if as_tuple else torch.stack(columns, 1)


@function_and_method
def argwhere(input: Tensor) -> Tensor:
    return nonzero(input)


@function_and_method
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype is not torch.bool:
        raise RuntimeError("masked_select() needs a bool mask")
    input, mask = torch.broadcast_tensors(input, mask)
    return input.reshape(-1)[mask.reshape(-1)]


@function_and_method
def equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool((input == other).all())


@function_and_method
def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(torch.isclose(input.detach(), other.detach(), rtol, atol, equal_nan).all())


@method
def _is_all_true(self: Tensor) -> Tensor:
    if self.dtype is not torch.bool:
        raise RuntimeError("_is_all_true() needs a bool tensor")
    return self.all()


@function
def _assert_async(input: Tensor, assert_msg: str = "") -> None:
    if not input:
        raise RuntimeError(assert_msg or "Expected Tensor with single nonzero value, but got zero")


def _runs(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The first of each run of equal rows, the run of each row, and the runs' lengths."""
    starts = torch.ones(len(rows), dtype=torch.bool)
    differs = rows[1:] != rows[:-1]
    starts[1:] = differs.flatten(1).any(1) if rows.ndim > 1 else differs
    firsts = starts.nonzero()[:, 0]
    ends = torch.cat([firsts, torch.tensor([len(rows)])])[1:]
    return rows[firsts], starts.cumsum(0) - 1, ends - firsts


def _distinct(input: Tensor, sorts: bool, inverse: bool, counts: bool, dim: int | None) -> Any:
    rows = input.detach().reshape(-1) if dim is None else input.detach().movedim(dim, 0)
    order = torch.arange(len(rows))
    if sorts and rows.numel() != 0:
        for column in reversed(rows.reshape(len(rows), -1).unbind(1)):
            order = order[column[order].argsort(stable=True)]
    values, runs, lengths = _runs(rows[order])
    places = runs.scatter(0, order, runs) if len(runs) else runs
    if dim is None:
        places = places.reshape(input.shape)
    else:
        values = values.movedim(0, dim).contiguous()
    extras = [places] * inverse + [lengths] * counts
    return (values, *extras) if extras else values


@function_and_method
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    return _distinct(input, True, return_inverse, return_counts, dim)


@function_and_method
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    return _distinct(input, False, return_inverse, return_counts, dim)


@function_and_method
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    if input.ndim != 1 or input.is_floating_point() or (input < 0).any() or minlength < 0:
        raise RuntimeError("bincount() needs a vector of integers that are not negative")
    if weights is None:
        weights = torch.ones_like(input, dtype=torch.int64)
    elif weights.dtype is not torch.float32:
        weights = weights.double()
    count = max(minlength, int(input.max()) + 1 if len(input) else 0)
    return weights.new_zeros(count).index_add(0, input.long(), weights)


def _repeat_interleave(
    input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: Any = None
) -> Any:
    if repeats is None:
        input, repeats = torch.arange(len(input), dtype=input.dtype), input
    if not isinstance(repeats, Tensor):
        return NotImplemented
    if dim is None:
        input, dim = input.reshape(-1), 0
    counts = repeats.reshape(-1).expand(input.shape[dim]).tolist()
    if any(count < 0 for count in counts):
        raise RuntimeError("repeat_interleave() needs repeats that are not negative")
    positions = [position for position, count in enumerate(counts) for _ in range(count)]
    return input.index_select(dim, torch.tensor(positions, dtype=torch.int64))


def _one_hot(tensor: Tensor, num_classes: int = -1) -> Any:
    if num_classes != -1:
        return NotImplemented
    return torch._C._nn.one_hot(tensor, max(int(tensor.max()), 0) + 1)


def _where(*args: Any, **kwargs: Any) -> Any:
    return nonzero(args[0], as_tuple=True) if len(args) == 1 and not kwargs else NotImplemented


OTHER_FORMS.update(repeat_interleave=_repeat_interleave, one_hot=_one_hot, where=_where)
