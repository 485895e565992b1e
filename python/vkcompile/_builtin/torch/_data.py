"""Moves elements between tensors and Python, NumPy, buffers and DLPack."""

import array
import functools
import importlib
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._natives import function, function_and_method, method
from torch._subset import unsupported
from torch._types import BY_NAME, as_dtype

from vkcompile._engine import builtin as core

_MOST_DIMENSIONS = 64


def require_cpu(device: Any) -> None:
    if device is not None and torch.device(device).type != "cpu":
        raise unsupported(f"the device {str(device)!r}")


def row_major(sizes: Sequence[int]) -> list[int]:
    strides = [1] * len(sizes)
    for axis in range(len(sizes) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * max(sizes[axis], 1)
    return strides


@function
def empty_strided(
    size: Any, stride: Any, *, dtype: Any = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    # The bridge asks for such tensors before it learns that no result can be predicted.
    require_cpu(None if device == "meta" else device)
    made = core.allocate(Tensor, as_dtype(dtype)._number, size, stride)
    return made.requires_grad_() if requires_grad else made


@method
def new_empty_strided(self: Tensor, size: Any, stride: Any, *, dtype: Any = None) -> Tensor:
    return empty_strided(size, stride, dtype=dtype or self.dtype)


def _from_numbers(values: list[Any], sizes: list[int], dtype: torch.dtype) -> Tensor:
    if dtype is torch.bool:
        packed = array.array("B", map(bool, values))
    elif dtype.is_floating_point:
        packed = array.array("f" if dtype is torch.float32 else "d", values)
    else:
        try:
            packed = array.array(memoryview(empty_strided([0], [1], dtype=dtype)).format)
            packed.extend(map(int, values))
        except (OverflowError, ValueError):
            raise RuntimeError(f"a value cannot be converted to {dtype} without overflow") from None
    is_narrow = dtype in (torch.float16, torch.bfloat16)
    flat = empty_strided([len(values)], [1], dtype=torch.float64 if is_narrow else dtype)
    if values:
        memoryview(flat).cast("B")[:] = memoryview(packed).cast("B")
    made = core.restride(flat, flat.dtype._number, sizes, row_major(sizes), 0)
    return made.to(dtype) if is_narrow else made


def _is_array(value: object) -> bool:
    return isinstance(value, Tensor) or hasattr(value, "__array_interface__")


def _from_array(value: Any) -> Tensor:
    """Shares the memory if it can."""
    if isinstance(value, Tensor):
        return value
    held = value.__array__()
    if not held.flags.writeable or any(each < 0 or each % held.itemsize for each in held.strides):
        held = held.copy()
    return from_numpy(held)


def _dtype_of(kind: type) -> torch.dtype:
    if kind is bool:
        return torch.bool
    if issubclass(kind, numbers.Integral):
        return torch.int64
    if issubclass(kind, numbers.Real):
        return as_dtype(None)
    raise (TypeError if issubclass(kind, str | bytes) else RuntimeError)(
        f"a tensor cannot be made of {kind.__name__}"
    )


def _flatten(data: Any, sizes: list[int], depth: int, values: list[Any], found: set[Any]) -> None:
    """Adds the numbers and their dtypes. The first item at each depth sets its size."""
    if _is_array(data):
        data = _from_array(data)
        found.add(data.dtype)
        return _flatten(data.tolist(), sizes, depth, values, set())
    is_first = not values and depth == len(sizes) and 0 not in sizes
    if not isinstance(data, Sequence) or isinstance(data, str | bytes):
        found.add(_dtype_of(type(data)))
        if depth != len(sizes):
            raise TypeError(f"expected a sequence at dim {depth}, not {type(data).__name__}")
        return values.append(data)
    if is_first and depth < _MOST_DIMENSIONS:
        sizes.append(len(data))
    if depth >= len(sizes):
        raise TypeError(f"expected a number at dim {depth}, not {type(data).__name__}")
    if len(data) != sizes[depth]:
        raise ValueError(
            f"expected sequence of length {sizes[depth]} at dim {depth} (got {len(data)})"
        )
    if depth + 1 == len(sizes) and (kinds := set(map(type, data))) <= {bool, int, float}:
        found.update(map(_dtype_of, kinds))
        return values.extend(data)
    for item in data:
        _flatten(item, sizes, depth + 1, values, found)


@function
def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    require_cpu(device)
    if _is_array(data):
        return _from_array(data) if dtype is None else _from_array(data).to(as_dtype(dtype))
    sizes: list[int] = []
    values: list[Any] = []
    found: set[torch.dtype] = set()
    _flatten(data, sizes, 0, values, found)
    if dtype is None and found:
        dtype = functools.reduce(torch.promote_types, found)
    return _from_numbers(values, sizes, as_dtype(dtype))


@function
def tensor(
    data: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    made = as_tensor(data, dtype, device)
    made = made.detach().clone() if _is_array(data) else made
    return made.requires_grad_() if requires_grad else made


@method
def new_tensor(self: Tensor, data: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    return tensor(data, dtype=dtype or self.dtype, **options)


@function
def from_numpy(ndarray: Any) -> Tensor:
    if not hasattr(ndarray, "__array_interface__"):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    if ndarray.dtype.name not in BY_NAME or not ndarray.dtype.isnative:
        raise TypeError(f"a tensor cannot be made of an array of {ndarray.dtype}")
    return core.import_array(Tensor, ndarray)


@function
def from_dlpack(ext_tensor: Any) -> Tensor:
    return core.import_array(Tensor, ext_tensor)


@function
def frombuffer(
    buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    raw = memoryview(buffer).cast("B")
    room, left = divmod(len(raw) - offset, dtype.itemsize)
    if count == 0 or not 0 <= offset < len(raw) or count > room or (count < 0 and left):
        raise ValueError(
            f"a buffer of {len(raw)} bytes has no {count if count >= 0 else 'whole number of'}"
            f" elements of {dtype} from offset {offset}"
        )
    # A write to the tensor must not change an immutable object.
    whole = core.import_array(Tensor, memoryview(bytearray(raw)) if raw.readonly else raw)
    made = core.restride(whole, dtype._number, [room if count < 0 else count], [1], offset)
    return made.requires_grad_(requires_grad)


@method
def tolist(self: Tensor) -> Any:
    # A loan of resident memory would make the device's copy stale.
    plain = core.copy_to_host(self) if core.is_resident(self) else core.alias(Tensor, self)
    return memoryview(plain.float() if self.dtype is torch.bfloat16 else plain).tolist()


@method
def item(self: Tensor) -> Any:
    if self.numel() != 1:
        raise RuntimeError(f"a Tensor with {self.numel()} elements cannot be converted to Scalar")
    return tolist(core.restride(self, self.dtype._number, [], [], core.byte_offset(self)))


def _only_element(tensor: Tensor) -> Any:
    if tensor.numel() != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    return item(tensor)


@function_and_method
def is_nonzero(input: Tensor) -> bool:
    if input.numel() != 1:
        amount = "more than one value" if input.numel() else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(item(input))


@method
def __index__(self: Tensor) -> int:
    if self.numel() != 1 or self.is_floating_point():
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(item(self))


method(is_nonzero, "__bool__")
method(lambda self: int(_only_element(self)), "__int__")
method(lambda self: float(_only_element(self)), "__float__")


@method
def numpy(self: Tensor, *, force: bool = False) -> Any:
    if self.requires_grad and torch.is_grad_enabled() and not force:
        raise RuntimeError("numpy() needs a tensor that does not require grad; detach() it first")
    if self.dtype is torch.bfloat16:
        raise TypeError("NumPy has no bfloat16; call float() first")
    return importlib.import_module("numpy").asarray(memoryview(self.detach()))


@method
def __dlpack__(self: Tensor, *, copy: bool | None = None, **ignored: Any) -> Any:
    if self.requires_grad:
        raise BufferError("the tensor requires grad; detach() it first")
    return core.export_array(self.clone() if copy else self)


method(lambda self: (1, 0), "__dlpack_device__")
method(core.address, "data_ptr")
method(lambda self: core.byte_offset(self) // self.itemsize, "storage_offset")


class UntypedStorage:
    """Enough to tell whether two tensors share memory."""

    def __init__(self, tensor: Tensor) -> None:
        self._bytes = core.restride(tensor, torch.uint8._number, [core.capacity(tensor)], [1], 0)
        self._cdata = self._bytes.data_ptr()

    def data_ptr(self) -> int:
        return self._cdata

    def nbytes(self) -> int:
        return len(self._bytes)


method(UntypedStorage, "untyped_storage")


def snapshot(tensor: Tensor) -> Tensor:
    """A copy with the same strides and no history, on the same device."""
    if core.is_resident(tensor) and (twin := tensor.detach().clone()).stride() == tensor.stride():
        return twin
    return core.copy_to_host(tensor)


def reinterpret(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """`tensor.view(dtype)`."""
    sizes, strides, offset = list(tensor.shape), list(tensor.stride()), core.byte_offset(tensor)
    if dtype.itemsize != tensor.itemsize:
        spans = [each * tensor.itemsize for each in (*strides[:-1], *sizes[-1:])]
        if strides[-1:] != [1] or any(each % dtype.itemsize for each in (*spans, offset)):
            raise RuntimeError(f"the last dimension cannot be divided into elements of {dtype}")
        *strides, sizes[-1] = [each // dtype.itemsize for each in spans]
        strides.append(1)
    return core.restride(tensor, dtype._number, sizes, strides, offset)
