"""Closes the routes by which PyTorch reaches memory through neither dispatch nor a method."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import _engine
from vkcompile import _resident_memory as memory

# Only calls with a `__torch_dispatch__` type or mode pass this key, and they pass it first.
_FIRST_KEY = torch._C.DispatchKey.PythonTLSSnapshot

# These are made of other ops, so are never dispatched, yet they read some arguments directly.
_READ_DIRECTLY = {
    "tensor_split.tensor_indices_or_sections": (1,),
    "_pad_packed_sequence": (1,),
    "_pack_padded_sequence_backward": (2,),
    "gru.data": (1,),
    "lstm.data": (1,),
    "rnn_relu.data": (1,),
    "rnn_tanh.data": (1,),
    "ctc_loss.Tensor": (2, 3),
}


def _intercept(library: torch.library.Library, name: str, prepare: Callable[..., None]) -> None:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(torch.ops.aten, packet), overload or "default")

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        prepare(*args)
        return op.redispatch(keys.remove(_FIRST_KEY), *args, **kwargs)

    library.impl(name, kernel, _FIRST_KEY.name, with_keyset=True)


def _fetch(positions: tuple[int, ...], *args: Any) -> None:
    for position in positions:
        if memory.is_resident(args[position]):
            _engine.use_on_host(args[position], False)


def _before_assigning_data(tensor: torch.Tensor, data: torch.Tensor) -> None:
    """After `plain.data = resident`, a plain tensor has the storage itself."""
    if memory.is_resident(data) and not memory.is_resident(tensor):
        _engine.lend_for_good(data)


def _rank_into(*args: Any, out: torch.Tensor, **kwargs: Any) -> torch.Tensor:
    """PyTorch's own forgets to write `out` when its input is a subclass."""
    rank = torch.ops.aten.linalg_matrix_rank(*args, **kwargs)
    return out.resize_(rank.shape).copy_(rank)


@functools.cache
def close() -> torch.library.Library:
    """The registrations last as long as the result, which the cache keeps."""
    library = torch.library.Library("aten", "IMPL")
    _intercept(library, "_has_compatible_shallow_copy_type", _before_assigning_data)
    for name, positions in _READ_DIRECTLY.items():
        _intercept(library, name, functools.partial(_fetch, positions))
    for overload in ("out", "out_tol_tensor", "atol_rtol_float_out", "atol_rtol_tensor_out"):
        library.impl(f"linalg_matrix_rank.{overload}", _rank_into, _FIRST_KEY.name)

    native = torch._C._to_dlpack

    @functools.wraps(native)
    def to_dlpack(data: Any, *args: Any, **kwargs: Any) -> Any:
        return native(memory.borrow(data) if memory.is_resident(data) else data, *args, **kwargs)

    torch.to_dlpack = torch.utils.dlpack.to_dlpack = to_dlpack  # type: ignore[attr-defined]
    return library
