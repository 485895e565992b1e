"""Turns masks, lists and other unusual subscripts into those that the op table takes."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._recovery import OTHER_FORMS


def _as_entry(entry: Any) -> Any:
    if isinstance(entry, slice):
        parts = (entry.start, entry.stop, entry.step)
        return slice(*[None if part is None else operator.index(part) for part in parts])
    if entry is None or entry is ... or type(entry) is int:
        return entry
    if isinstance(entry, str | float) or not (
        isinstance(entry, Sequence | Tensor)
        or hasattr(entry, "__index__")
        or hasattr(entry, "dtype")
    ):
        raise IndexError(f"a tensor cannot be indexed with {type(entry).__name__}")
    if not isinstance(entry, Sequence | bool) and not hasattr(entry, "dtype"):
        return operator.index(entry)
    is_empty = isinstance(entry, Sequence) and not entry
    index = torch.as_tensor(entry, dtype=torch.int64 if is_empty else None)
    if index.is_floating_point():
        raise IndexError("tensors used as indices must be integer or bool tensors")
    if index.dtype in (torch.bool, torch.uint8):
        return index.bool()
    return index.item() if index.ndim == 0 else index


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, Tensor) and entry.dtype is torch.bool


def _axes_taken(entry: Any) -> int:
    return entry.ndim if _is_mask(entry) else int(entry is not None and entry is not ...)


def _simplified(tensor: Tensor, subscript: Any) -> tuple[Tensor, tuple[Any, ...]] | None:
    """A view and a subscript that mean the same. None if there is nothing to simplify."""
    nested = (list, tuple, slice, type(None), type(...))
    is_tuple = isinstance(subscript, tuple) or (
        isinstance(subscript, list)
        and len(subscript) < 32
        and any(isinstance(each, (*nested, Tensor)) for each in subscript)
    )
    given = tuple(subscript) if is_tuple else (subscript,)
    entries = [_as_entry(entry) for entry in given]
    skipped = tensor.ndim - sum(map(_axes_taken, entries))
    if skipped < 0:
        raise IndexError(f"too many indices for tensor of dimension {tensor.ndim}")
    simple: list[Any] = []
    axis = 0
    for entry in entries:
        if _is_mask(entry):
            if entry.ndim == 0:
                tensor, entry = tensor.unsqueeze(axis), entry.unsqueeze(0)
            if entry.shape != tensor.shape[axis : axis + entry.ndim]:
                raise IndexError(
                    f"a mask of shape {list(entry.shape)} does not fit a tensor of shape"
                    f" {list(tensor.shape)} at dimension {axis}"
                )
        simple += entry.nonzero(as_tuple=True) if _is_mask(entry) else [entry]
        axis += skipped if entry is ... else _axes_taken(entry)
    is_same = (
        type(subscript) is tuple and len(simple) == len(given) and all(map(_is_same, simple, given))
    )
    return None if is_same else (tensor, tuple(simple))


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, slice):
        return all(map(operator.is_, (a.start, a.stop, a.step), (b.start, b.stop, b.step)))
    return a is b


def _get_item(tensor: Tensor, subscript: Any) -> Any:
    if (simple := _simplified(tensor, subscript)) is not None:
        return simple[0][simple[1]]
    return _index_empty(tensor, subscript)


def _index_empty(tensor: Tensor, entries: tuple[Any, ...]) -> Any:
    """Tries two lengths for the empty axes. The result is empty along those that then differ."""
    skipped = tensor.ndim - sum(map(_axes_taken, entries))
    sizes, whole, axis = list(tensor.shape), list(entries), 0
    for position, entry in enumerate(entries):
        if isinstance(entry, slice):
            sizes[axis], whole[position] = len(range(sizes[axis])[entry]), slice(None)
        elif _axes_taken(entry) and sizes[axis] == 0 and torch.as_tensor(entry).numel() != 0:
            raise IndexError(f"an index is out of range for dimension {axis} with size 0")
        axis += skipped if entry is ... else _axes_taken(entry)
    if 0 not in sizes:
        return NotImplemented
    point = torch.zeros((), dtype=torch.bool)
    one, two = (point.expand([n or pad for n in sizes])[*whole].shape for pad in (1, 2))
    shape = [a if a == b else 0 for a, b in zip(one, two, strict=True)]
    return tensor[:0].reshape(shape).clone()


def _set_item(tensor: Tensor, subscript: Any, value: Any) -> Any:
    given = value
    if not isinstance(value, Tensor | int | float):
        if not hasattr(value, "dtype"):
            raise TypeError(f"a {type(value).__name__} cannot be assigned to a tensor's elements")
        value = torch.as_tensor(value, dtype=tensor.dtype)
    elif value is tensor:
        value = value.clone()
    simple = _simplified(tensor, subscript)
    if simple is None and value is given:
        return None if tensor.numel() == 0 and tensor[subscript].numel() == 0 else NotImplemented
    tensor, subscript = simple or (tensor, subscript)
    tensor[subscript] = value
    return None


def _put(name: str) -> Any:
    def put(tensor: Tensor, indices: Any, values: Tensor, accumulate: bool = False) -> Any:
        simple = _simplified(tensor, tuple(indices)) if any(map(_is_mask, indices)) else None
        return getattr(tensor, name)(simple[1], values, accumulate) if simple else NotImplemented

    return put


OTHER_FORMS.update(
    __getitem__=_get_item,
    __setitem__=_set_item,
    index_put=_put("index_put"),
    index_put_=_put("index_put_"),
)
