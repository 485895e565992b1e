"""Marks that say which sizes of a tensor will change.

They are kept in the attributes that TorchDynamo's own functions use, so either may set them.
"""

import enum
import importlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

type Axes = int | Sequence[int]

_DYNAMIC, _RANGES = "_dynamo_dynamic_indices", "_dynamo_dynamic_range"
_WEAK, _STATIC = "_dynamo_weak_dynamic_indices", "_dynamo_static_indices"
_UNBACKED = ("_dynamo_unbacked_indices", "_dynamo_strict_unbacked_indices")
_ANY = "_has_dynamo_dim_marking"


class Mark(enum.IntEnum):
    """The engine's `Mark`."""

    NONE = 0
    STATIC = 1
    MAY_VARY = 2
    MUST_VARY = 3


class Bounds(NamedTuple):
    dim: int
    min: int | None
    max: int | None


def _mark(tensor: torch.Tensor, index: Axes, attribute: str) -> list[int]:
    if not isinstance(tensor, torch.Tensor):
        raise TypeError(f"only a tensor's sizes can be marked, not a {type(tensor).__name__}'s")
    rank = tensor.dim()
    axes: list[Any] = list(index) if isinstance(index, list | tuple) else [index]
    for axis in axes:
        if not isinstance(axis, int):
            raise TypeError(f"a dimension must be an int, not {axis!r}")
        if not -rank <= axis < rank:
            raise IndexError(f"a tensor of shape {list(tensor.shape)} has no dimension {axis}")
    marked = [axis % rank for axis in axes]
    vars(tensor).setdefault(attribute, set()).update(marked)
    vars(tensor)[_ANY] = True
    return marked


def _bound(tensor: torch.Tensor, axes: list[int], low: int | None, high: int | None) -> None:
    if low is not None and high is not None and low > high:
        raise ValueError(f"min ({low}) is greater than max ({high})")
    others = {bounds for bounds in vars(tensor).get(_RANGES, ()) if bounds.dim not in axes}
    vars(tensor)[_RANGES] = others | {Bounds(axis, low, high) for axis in axes}


def mark_dynamic(
    t: torch.Tensor,
    index: Axes,
    *,
    min: int | None = None,
    max: int | None = None,
    hint_override: int | None = None,
    specialize_on: object = None,
) -> None:
    """Makes a size symbolic from the first trace. Code that then fixes it is an error."""
    _bound(t, _mark(t, index, _DYNAMIC), min, max)


def maybe_mark_dynamic(t: torch.Tensor, index: Axes) -> None:
    """Makes a size symbolic from the first trace, unless the code fixes it."""
    _mark(t, index, _WEAK)


def mark_unbacked(
    t: torch.Tensor,
    index: Axes,
    hint_override: int | None = None,
    strict: bool = False,
    specialize_on: object = None,
    shape_id: str | None = None,
    min: int | None = None,
    max: int | None = None,
) -> None:
    """As `maybe_mark_dynamic`, with bounds."""
    _bound(t, _mark(t, index, _UNBACKED[0]), min, max)


def mark_static(t: Any, index: Axes | None = None) -> Any:
    """Keeps a size, or all of them, constant: another value is traced anew."""
    if isinstance(t, type) and issubclass(t, torch.nn.Module):
        return t
    is_whole = index is None and isinstance(t, torch.Tensor)
    _mark(t, list(range(t.dim())) if is_whole else index, _STATIC)  # type: ignore[arg-type]
    return None


def marks_of(tensor: torch.Tensor) -> list[tuple[int, int | None, int | None]]:
    """Each dimension's mark and bounds. Empty if there are none."""
    state = vars(tensor)
    if _ANY not in state:
        return []
    rank = torch.Tensor.dim(tensor)
    ranges = {each.dim: (each.min, each.max) for each in state.get(_RANGES, ())}
    ranges |= state.get("_dynamo_unbacked_bounds", {})

    def mark(axis: int) -> Mark:
        def has(*attributes: str) -> bool:
            return any({axis, axis - rank} & state.get(name, set()) for name in attributes)

        if has(_DYNAMIC):
            return Mark.MUST_VARY
        if has(_WEAK, *_UNBACKED):
            return Mark.MAY_VARY
        return Mark.STATIC if has(_STATIC) else Mark.NONE

    return [
        (int(mark(axis)), *(ranges.get(axis) or ranges.get(axis - rank) or (None, None)))
        for axis in range(rank)
    ]


def violation(message: str) -> Exception:
    shapes = importlib.import_module("torch.fx.experimental.symbolic_shapes")
    return shapes.ConstraintViolationError(message)  # type: ignore[no-any-return]
