"""The format: the header's length in eight bytes, a JSON header, and then the tensors' bytes."""

import io
import json
import math
import weakref
from typing import Any, BinaryIO, Self

import torch
from torch import Tensor

DTYPES = {
    "I64": torch.int64,
    "F64": torch.float64,
    "F32": torch.float32,
    "I32": torch.int32,
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "I16": torch.int16,
    "I8": torch.int8,
    "U8": torch.uint8,
    "BOOL": torch.bool,
}
_LONGEST_HEADER = 100_000_000


class SafetensorError(Exception):
    pass


def _are_counts(value: Any) -> bool:
    return type(value) is list and all(type(count) is int and count >= 0 for count in value)


class Reader:
    """Checks the whole header at once, and reads each tensor when it is asked for."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name = file, name
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        self._entries = self._read_header(size)
        self._metadata: dict[str, str] | None = self._entries.pop("__metadata__", None)
        self._start = file.tell()
        for key, entry in self._entries.items():
            self._check_entry(key, entry)
        reached = 0
        for key in self.offset_keys():
            begin, end = self._entries[key]["data_offsets"]
            if begin != reached:
                raise self._fault(f"{key!r} starts at byte {begin} of the data, not at {reached}")
            reached = end
        if self._start + reached != size:
            raise self._fault(f"it has {size} bytes, but its header needs {self._start + reached}")

    def _fault(self, cause: str) -> SafetensorError:
        return SafetensorError(f"cannot read {self._name} as safetensors: {cause}")

    def _read_header(self, size: int) -> dict[str, Any]:
        opening = self._file.read(8)
        length = int.from_bytes(opening, "little")
        if length > min(size - 8, _LONGEST_HEADER):
            if opening.startswith(b"PK\x03\x04"):
                raise self._fault("it is a zip archive, as torch.save writes; use torch.load")
            if opening == b"version ":
                raise self._fault(
                    "it looks like a Git LFS pointer, not the file that it stands for"
                )
            raise self._fault(f"it has {size} bytes, and does not start with a header that fits")
        try:
            header = json.loads(self._file.read(length).decode())
        except (ValueError, RecursionError) as error:
            raise self._fault(f"its header is not JSON ({error})") from None
        if not isinstance(header, dict):
            raise self._fault("its header is not a JSON object")
        return header

    def _check_entry(self, key: str, entry: Any) -> None:
        fields = entry if isinstance(entry, dict) else {}
        kind, shape, span = (fields.get(name) for name in ("dtype", "shape", "data_offsets"))
        if not (isinstance(kind, str) and _are_counts(shape) and _are_counts(span)):
            raise self._fault(f"{key!r} lacks a valid dtype, shape or data_offsets")
        match entry["data_offsets"]:
            case [begin, end] if begin <= end:
                if (
                    kind in DTYPES
                    and end - begin != math.prod(entry["shape"]) * DTYPES[kind].itemsize
                ):
                    raise self._fault(
                        f"{key!r} has {end - begin} bytes for {kind} of shape {shape}"
                    )
            case _:
                raise self._fault(f"{key!r} has the offsets {span}")

    def keys(self) -> list[str]:
        return sorted(self._entries)

    def offset_keys(self) -> list[str]:
        return sorted(self._entries, key=lambda key: self._entries[key]["data_offsets"])

    def metadata(self) -> dict[str, str] | None:
        return self._metadata

    def get_tensor(self, name: str) -> Tensor:
        if name not in self._entries:
            raise SafetensorError(f"{self._name} has no tensor {name!r}")
        entry = self._entries[name]
        if entry["dtype"] not in DTYPES:
            raise self._fault(f"{name!r} is {entry['dtype']}, which the built-in subset lacks")
        begin, end = entry["data_offsets"]
        self._file.seek(self._start + begin)
        serialization: Any = torch.serialization
        flat: Tensor = serialization.vector_of(self._file.read(end - begin), DTYPES[entry["dtype"]])
        return flat.view(entry["shape"]).detach()

    def get_tensors(self) -> dict[str, Tensor]:
        return {key: self.get_tensor(key) for key in self.offset_keys()}


class safe_open(Reader):
    def __init__(self, filename: Any, framework: str, device: Any = "cpu") -> None:
        if framework not in ("pt", "torch", "pytorch"):
            raise SafetensorError(f"the built-in subset has only framework 'pt', not {framework!r}")
        file = open(filename, "rb")
        self._close, self._device = weakref.finalize(self, file.close), device
        super().__init__(file, str(filename))

    def get_tensor(self, name: str) -> Tensor:
        return super().get_tensor(name).to(self._device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()
