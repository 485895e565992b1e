"""A tensor's text, laid out as PyTorch lays it out."""

import math
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

_PROFILES: dict[str, dict[str, float]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": math.inf, "edgeitems": 3, "linewidth": 80},
}
PRINT_OPTS = SimpleNamespace(**_PROFILES["default"], sci_mode=None)

_OPENING = "tensor("


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    options = vars(PRINT_OPTS)
    options.update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    given = dict(precision=precision, threshold=threshold, edgeitems=edgeitems, linewidth=linewidth)
    options.update({name: value for name, value in given.items() if value is not None})


def _edges(tensor: Tensor, cut: list[bool]) -> Tensor:
    kept = PRINT_OPTS.edgeitems
    for axis, size in enumerate(tensor.shape):
        if cut[axis]:
            ends = tensor.narrow(axis, 0, kept), tensor.narrow(axis, size - kept, kept)
            tensor = torch.cat(ends, axis)
    return tensor


def _flattened(nested: Any, rank: int) -> list[Any]:
    values = [nested]
    for _ in range(rank):
        values = [item for row in values for item in row]
    return values


def _number_texts(values: list[Any], is_floating: bool) -> tuple[list[str], int]:
    """Also gives the width of a column, which zeros, infinities and NaNs may overflow."""
    if not is_floating:
        texts = [str(value) for value in values]
        return texts, max(map(len, texts), default=1)
    ordinary = [i for i, value in enumerate(values) if value and math.isfinite(value)]
    sizes = [abs(values[i]) for i in ordinary]
    is_whole = all(size.is_integer() for size in sizes)
    is_scientific = PRINT_OPTS.sci_mode if sizes else False
    if is_scientific is None:
        least, most = min(sizes), max(sizes)
        is_scientific = most / least > 1000 or most > 1e8 or least < 1e-4
    digits = PRINT_OPTS.precision
    style = f".{digits}e" if is_scientific else "#.0f" if is_whole else f".{digits}f"
    texts = [format(value, style) for value in values]
    return texts, max((len(texts[i]) for i in ordinary), default=1)


def _body(tensor: Tensor) -> str:
    rank, kept = tensor.dim(), PRINT_OPTS.edgeitems
    cut = [tensor.numel() > PRINT_OPTS.threshold and size > 2 * kept for size in tensor.shape]
    shown = _edges(tensor.detach(), cut)
    texts, width = _number_texts(_flattened(shown.tolist(), rank), tensor.is_floating_point())
    cells = (text.rjust(width) for text in texts)

    def block(axis: int) -> str:
        if axis == rank:
            return next(cells)
        parts, indent = [block(axis + 1) for _ in range(shown.shape[axis])], len(_OPENING) + axis
        if cut[axis]:
            parts.insert(kept, " ..." if axis == rank - 1 and kept else "...")
        if axis == rank - 1:
            count = max(1, (PRINT_OPTS.linewidth - indent) // (width + 2))
            parts = [", ".join(parts[i : i + count]) for i in range(0, len(parts), count)]
        separator = "," + "\n" * max(1, rank - axis - 1) + " " * (indent + 1)
        return f"[{separator.join(parts)}]"

    return block(0)


def _notes(tensor: Tensor) -> list[str]:
    is_empty, notes = tensor.numel() == 0, []
    if tensor.dim() != 1 if is_empty else PRINT_OPTS.edgeitems == 0:
        notes.append(f"size={tuple(tensor.shape)}")
    is_evident = not is_empty and tensor.dtype in (torch.int64, torch.bool)
    if tensor.dtype != torch.get_default_dtype() and not is_evident:
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn=<{tensor.grad_fn.name()}>")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")
    return notes


def to_text(tensor: Tensor) -> str:
    text = _OPENING + (_body(tensor) if tensor.numel() else "[]")
    column = len(text.rpartition("\n")[2]) + 2
    for note in _notes(tensor):
        column += len(note) + 2
        if column > PRINT_OPTS.linewidth:
            text, column = f"{text},\n{' ' * len(_OPENING)}{note}", len(_OPENING) + len(note)
        else:
            text += f", {note}"
    return text + ")"
