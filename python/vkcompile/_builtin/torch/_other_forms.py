"""Ops, and forms of ops, that change a tensor's layout or ask about its type."""

from typing import Any

import torch
from torch import Tensor, _data
from torch._natives import function, function_and_method, method
from torch._recovery import OTHER_FORMS
from torch._subset import unsupported
from torch.autograd import _history

from vkcompile._engine import builtin as core

_KINDS = dict(
    Bool=torch.bool,
    Byte=torch.uint8,
    Char=torch.int8,
    Short=torch.int16,
    Int=torch.int32,
    Long=torch.int64,
    Half=torch.float16,
    BFloat16=torch.bfloat16,
    Float=torch.float32,
    Double=torch.float64,
)


class _TypedTensor(type):
    """The class of `torch.FloatTensor` and its like."""

    dtype: torch.dtype

    def __call__(cls, *args: Any) -> Tensor:
        return torch.empty(0, dtype=cls.dtype).new(*args)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.dtype


TYPED_TENSORS = {
    f"{kind}Tensor": _TypedTensor(f"{kind}Tensor", (), {"dtype": dtype, "__module__": "torch"})
    for kind, dtype in _KINDS.items()
}


def _type(tensor: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return next(f"torch.{name}" for name, k in TYPED_TENSORS.items() if isinstance(tensor, k))
    if isinstance(dtype, str):
        dtype = TYPED_TENSORS.get(dtype.removeprefix("torch."))
    return tensor.to(dtype.dtype) if isinstance(dtype, _TypedTensor) else NotImplemented


def _to(tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    if args and isinstance(args[0], str | int):
        _data.require_cpu(args[0])
    return NotImplemented


def _view(tensor: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    dtype = args[0] if args else dtype
    return _data.reinterpret(tensor, dtype) if isinstance(dtype, torch.dtype) else NotImplemented


OTHER_FORMS.update(type=_type, to=_to, view=_view)


@function
def can_cast(from_: torch.dtype, to: torch.dtype) -> bool:
    def category(dtype: torch.dtype) -> int:
        return 2 if dtype.is_floating_point else int(dtype is not torch.bool)

    return category(from_) <= category(to)


@function_and_method
def as_strided(input: Tensor, size: Any, stride: Any, storage_offset: int | None = None) -> Tensor:
    offset = core.byte_offset(input) if storage_offset is None else storage_offset * input.itemsize
    view = core.restride(input, input.dtype._number, size, stride, offset)
    _history.make_view(view, input)
    return view


def _add_in_place_view(name: str) -> None:
    def change_layout(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.requires_grad and torch.is_grad_enabled():
            raise unsupported(f"Tensor.{name}_() on a tensor that requires grad")
        core.assign(self, getattr(self, name)(*args, **kwargs))
        torch._C._increment_version([self])
        return self

    method(change_layout, f"{name}_")


for _name in ("squeeze", "unsqueeze", "t", "transpose"):
    _add_in_place_view(_name)

method(lambda self: False, "is_neg")
method(lambda self: False, "is_inference")
