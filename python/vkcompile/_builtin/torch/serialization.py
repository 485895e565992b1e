"""`torch.save` and `torch.load`, in PyTorch's format: a zip of a pickle and the tensors' bytes."""

import collections
import importlib
import io
import math
import pickle
import zipfile
from typing import Any, NamedTuple

import torch
from torch import Tensor

_STORAGE_NAMES = {
    torch.bool: "BoolStorage",
    torch.uint8: "ByteStorage",
    torch.int8: "CharStorage",
    torch.int16: "ShortStorage",
    torch.int32: "IntStorage",
    torch.int64: "LongStorage",
    torch.float16: "HalfStorage",
    torch.bfloat16: "BFloat16Storage",
    torch.float32: "FloatStorage",
    torch.float64: "DoubleStorage",
}


def bytes_of(tensor: Tensor) -> memoryview:
    if tensor.numel() == 0:
        return memoryview(b"")
    flat = tensor.detach().cpu().clone(memory_format=torch.contiguous_format).view(tensor.numel())
    return memoryview(flat.view(torch.uint8))


def vector_of(data: bytes | memoryview, dtype: torch.dtype) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=dtype) if data else torch.empty(0, dtype=dtype)


class _Name:
    """A global that exists in PyTorch, though perhaps not here."""

    def __init__(self, module: str, name: str) -> None:
        self.opcode = pickle.GLOBAL + f"{module}\n{name}\n".encode()


class _Storage(NamedTuple):
    key: str
    tensor: Tensor


class _Writer(pickle._Pickler):
    write: Any
    memoize: Any
    memo: Any

    def __init__(self, file: Any, protocol: int) -> None:
        super().__init__(file, protocol)
        self.storages: list[_Storage] = []

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not _Storage:
            return None
        kind = _Name("torch", _STORAGE_NAMES[value.tensor.dtype])
        return "storage", kind, value.key, "cpu", value.tensor.numel()

    def _recipe(self, tensor: Tensor) -> tuple[_Name, tuple[Any, ...]]:
        """The call with which PyTorch rebuilds a tensor."""
        autograd: Any = tensor.requires_grad, collections.OrderedDict()
        state = vars(tensor)
        if isinstance(tensor, torch.nn.Parameter):
            make = _Name("torch._utils", "_rebuild_parameter_with_state")
            return make, (tensor.detach(), *autograd, state)
        self.storages.append(_Storage(str(len(self.storages)), tensor))
        make, shape = _Name("torch._utils", "_rebuild_tensor_v2"), tuple(tensor.shape)
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        args = (self.storages[-1], 0, shape, strides, *autograd)
        if not state:
            return make, args
        return _Name("torch._tensor", "_rebuild_from_type_v2"), (make, Tensor, args, state)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) is _Name:
            self.write(obj.opcode)
        elif isinstance(obj, torch.dtype):
            self.save(_Name(*str(obj).split(".")))
        elif not isinstance(obj, Tensor) or id(obj) in self.memo:
            super().save(obj, save_persistent_id)  # type: ignore[misc]
        else:
            for part in self._recipe(obj):
                self.save(part)
            self.write(pickle.REDUCE)
            self.memoize(obj)


def save(obj: object, f: Any, pickle_protocol: int = 2) -> None:
    pickled = io.BytesIO()
    writer = _Writer(pickled, pickle_protocol)
    writer.dump(obj)  # first, so that an object that cannot be saved spoils no file
    with zipfile.ZipFile(f, "w") as archive:
        archive.writestr("archive/data.pkl", pickled.getvalue())
        archive.writestr("archive/byteorder", "little")
        archive.writestr("archive/version", "3\n")
        for key, tensor in writer.storages:
            archive.writestr(f"archive/data/{key}", bytes_of(tensor))


def _tensor(flat: Tensor, offset: int, sizes: Any, strides: Any, learns: bool, *_: Any) -> Tensor:
    return flat.as_strided(sizes, strides, offset).detach().requires_grad_(learns)


def _parameter(data: Tensor, requires_grad: bool, hooks: Any, state: Any = None) -> Tensor:
    parameter = torch.nn.Parameter(data, requires_grad)
    vars(parameter).update(state or {})
    return parameter


def _with_attributes(make: Any, kind: Any, args: Any, state: Any) -> Any:
    tensor = make(*args)
    vars(tensor).update(state or {})
    return tensor


_KNOWN: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _with_attributes,
    "torch.Tensor": Tensor,
    **{f"torch.{name}": dtype for dtype, name in _STORAGE_NAMES.items()},
    **{str(dtype): dtype for dtype in _STORAGE_NAMES},
}
_PLAIN_DATA = {
    *("collections.OrderedDict", "collections.Counter", "torch.Size", "torch.device"),
    *("_codecs.encode", "builtins.set", "builtins.bytearray", "builtins.complex"),
}


class _Reader(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, weights_only: bool) -> None:
        self._archive, self._weights_only = archive, weights_only
        self._folder = "".join(archive.namelist()[:1]).partition("/")[0]
        self._storages: dict[str, Tensor] = {}
        super().__init__(io.BytesIO(self._record("data.pkl")), encoding="utf-8")

    def _record(self, name: str) -> bytes:
        try:
            return self._archive.read(f"{self._folder}/{name}")
        except KeyError:
            raise zipfile.BadZipFile(f"it has no record '{name}'") from None

    def find_class(self, module: str, name: str) -> Any:
        path = f"{'builtins' if module == '__builtin__' else module}.{name}"
        if path in _KNOWN:
            return _KNOWN[path]
        if self._weights_only and path not in _PLAIN_DATA:
            raise pickle.UnpicklingError(
                f"the file refers to {path}, which is not plain data. Loading it can run any code,"
                " so pass weights_only=False only if you trust the file."
            )
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> Tensor:
        _, dtype, key, _, count = pid
        if key not in self._storages:
            data = self._record(f"data/{key}")
            if len(data) != count * dtype.itemsize:
                raise zipfile.BadZipFile(f"record 'data/{key}' does not hold {count} elements")
            self._storages[key] = vector_of(data, dtype)
        return self._storages[key]


def load(
    f: Any, map_location: Any = None, *, weights_only: bool | None = None, mmap: bool | None = None
) -> Any:
    """Every tensor is read into host memory, wherever it was saved from."""
    name = getattr(f, "name", "the buffer") if hasattr(f, "read") else f
    if str(name).endswith(".safetensors"):
        return importlib.import_module("safetensors.torch").load_file(name)
    try:
        with zipfile.ZipFile(f) as archive:
            return _Reader(archive, weights_only is not False).load()
    except zipfile.BadZipFile as error:
        raise RuntimeError(
            f"cannot load {name}: it is damaged, or not from torch.save 1.6 or later ({error})"
        ) from None
