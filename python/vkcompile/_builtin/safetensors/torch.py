"""Loads and saves dicts of tensors."""

import io
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ._reader import DTYPES, Reader, safe_open

type Tensors = dict[str, Tensor]

_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def load(data: bytes) -> Tensors:
    return Reader(io.BytesIO(data), "the data").get_tensors()


def load_file(filename: Any, device: Any = "cpu") -> Tensors:
    with safe_open(filename, "pt", device) as reader:
        return reader.get_tensors()


def _pieces(tensors: Tensors, metadata: dict[str, str] | None) -> Iterator[Any]:
    if not isinstance(tensors, dict):
        raise ValueError(f"expected a dict of tensors, not {type(tensors).__name__}")
    for key, tensor in tensors.items():
        if not isinstance(key, str) or key == "__metadata__" or not isinstance(tensor, Tensor):
            raise ValueError(f"cannot save a {type(tensor).__name__} under the key {key!r}")
    if not all(isinstance(text, str) for entry in (metadata or {}).items() for text in entry):
        raise TypeError("metadata must map strings to strings")
    header: dict[str, Any] = {} if metadata is None else {"__metadata__": metadata}
    # With the widest elements first, every tensor is aligned.
    keys = sorted(tensors, key=lambda key: (list(_DTYPE_NAMES).index(tensors[key].dtype), key))
    end = 0
    for key in keys:
        tensor = tensors[key]
        begin, end = end, end + tensor.nbytes
        kind, shape = _DTYPE_NAMES[tensor.dtype], list(tensor.shape)
        header[key] = {"dtype": kind, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-len(text) % 8)
    yield len(text).to_bytes(8, "little") + text
    serialization: Any = torch.serialization
    for key in keys:
        yield serialization.bytes_of(tensors[key])


def save(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    return b"".join(_pieces(tensors, metadata))


def save_file(tensors: Tensors, filename: Any, metadata: dict[str, str] | None = None) -> None:
    pieces = _pieces(tensors, metadata)
    header = next(pieces)  # first, so that a refusal spoils no file
    with open(filename, "wb") as file:
        file.write(header)
        file.writelines(pieces)


def _aliases(state: Tensors) -> list[list[str]]:
    """The names of each parameter or buffer. Tied weights have several."""
    names: dict[int, list[str]] = {}
    for key in sorted(state):
        names.setdefault(id(state[key]), []).append(key)
    return list(names.values())


def save_model(
    model: Any, filename: Any, metadata: dict[str, str] | None = None, force_contiguous: bool = True
) -> None:
    state = model.state_dict(keep_vars=True)
    aliases = _aliases(state)
    dropped = {other: first for first, *others in aliases for other in others}
    kept = {names[0]: state[names[0]] for names in aliases}
    save_file(kept, filename, dropped | (metadata or {}) or None)


def load_model(
    model: Any, filename: Any, strict: bool = True, device: Any = "cpu"
) -> tuple[set[str], list[str]]:
    state = load_file(filename, device)
    for names in _aliases(model.state_dict(keep_vars=True)):
        if saved := [name for name in names if name in state]:
            state.update({name: state[saved[0]] for name in names if name not in state})
    missing, unexpected = model.load_state_dict(state, strict)
    return set(missing), unexpected
