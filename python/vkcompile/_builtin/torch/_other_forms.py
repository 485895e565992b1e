"""Ops, and forms of ops, that the op table leaves to the host."""

import warnings
from typing import Any

import torch
from torch import Tensor, _data
from torch._natives import function, function_and_method, method
from torch._recovery import OTHER_FORMS
from torch._subset import unsupported
from torch.autograd import _history

from vkcompile._engine import builtin as core

# The depth of the program's frame, seen from one of OTHER_FORMS.
_CALLER = 4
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


def _reverse_axes(tensor: Tensor) -> Tensor:
    warnings.warn("Tensor.T is deprecated for anything but a matrix", stacklevel=_CALLER)
    return tensor.permute(list(reversed(range(tensor.ndim))))


def _copy_number(tensor: Tensor, other: Any, non_blocking: bool = False) -> Any:
    return tensor.fill_(other) if isinstance(other, int | float) else NotImplemented


def _linspace(*args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    if dtype in (None, torch.float32, torch.float64):
        return NotImplemented
    return torch.linspace(*args, dtype=torch.float64, **kwargs).to(dtype)


def _tensor_split(input: Tensor, indices: Any = None, dim: int = 0, **kwargs: Any) -> Any:
    is_tensor = isinstance(indices, Tensor)
    return input.tensor_split(indices.tolist(), dim) if is_tensor else NotImplemented


def _without_freedom(name: str) -> Any:
    """`var` and its like, for no more elements than the correction."""

    def spread(
        input: Tensor,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        *,
        correction: Any = None,
    ) -> Any:
        dim = None if isinstance(dim, bool) else dim
        mean = input.mean(dim, keepdim=True)
        if correction is None:
            correction = int(unbiased)
        if input.numel() > correction * mean.numel():
            return NotImplemented
        warnings.warn(f"{name}(): degrees of freedom is <= 0", stacklevel=_CALLER)
        result = (input - mean).square().sum(dim, keepdim=keepdim) / 0
        return (result, mean.view(result.shape)) if name.endswith("mean") else result

    return spread


OTHER_FORMS.update(
    {name: _without_freedom(name) for name in ("std", "std_mean", "var", "var_mean")},
    T=_reverse_axes,
    copy_=_copy_number,
    linspace=_linspace,
    tensor_split=_tensor_split,
    to=_to,
    type=_type,
    view=_view,
)


@method
def fill_diagonal_(self: Tensor, fill_value: Any) -> Tensor:
    if self.ndim != 2:
        raise unsupported("Tensor.fill_diagonal_() on anything but a matrix")
    self.diagonal().fill_(fill_value)
    return self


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

method(False, "is_neg")
method(False, "is_inference")
