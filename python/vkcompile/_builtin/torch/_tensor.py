"""`Tensor`: the native methods, and those that are written in terms of them."""

import copy
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._natives import TensorBase
from torch._subset import missing

from vkcompile._engine import builtin as core


def _is_operand(value: object) -> bool:
    return isinstance(value, (Tensor, int, float))


def _rebuild(kind: type, data: bytes, dtype: Any, shape: Any, needs_grad: bool) -> "Tensor":
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return Tensor._make_subclass(kind, flat.view(shape), needs_grad)


class Tensor(TensorBase):
    __module__ = "torch"
    __array_priority__ = 1000
    __dlpack_c_exchange_api__ = core.exchange_api

    def __new__(cls, *args: Any, device: Any = None) -> Any:
        return core.alias(cls, torch.empty(0, device=device).new(*args))

    @staticmethod
    def _make_subclass(cls: type, data: "Tensor", require_grad: bool = False) -> Any:
        return core.alias(cls, data).requires_grad_(require_grad)

    def new(self, *args: Any) -> "Tensor":
        if len(args) == 1 and not isinstance(args[0], (int, torch.Size)):
            return torch.as_tensor(args[0], dtype=self.dtype)
        return self.new_empty(*(args or (0,)))

    def __getattr__(self, name: str) -> Any:
        raise missing(f"Tensor.{name}")

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return importlib.import_module("torch._tensor_str").to_text(self)

    def __format__(self, format_spec: str) -> str:
        if self.dim() == 0 and type(self) is Tensor:
            return format(self.detach().item(), format_spec)
        return object.__format__(self, format_spec)

    def __iter__(self) -> Iterator["Tensor"]:
        if self.dim() == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __reversed__(self) -> "Tensor":
        return self if self.dim() == 0 else self.flip(0)

    def __contains__(self, element: Any) -> bool:
        if not _is_operand(element):
            raise RuntimeError(f"a tensor holds numbers, not {type(element).__name__}")
        return bool((self == element).any())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return torch.from_numpy(array.astype("uint8") if array.dtype == bool else array)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Tensor":
        if not self.is_leaf:
            raise RuntimeError(
                "only tensors that are leaves of autograd's graph can be deep-copied"
            )
        twin = memo[id(self)] = Tensor._make_subclass(
            type(self), self.detach().clone(), self.requires_grad
        )
        if self.grad is not None and not isinstance(self, torch.nn.Parameter):
            twin.grad = self.grad.detach().clone()
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __copy__(self) -> "Tensor":
        twin = Tensor._make_subclass(type(self), self.data, self.requires_grad)
        vars(twin).update(vars(self))
        return twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        flat = self.detach().clone(memory_format=torch.contiguous_format).view(-1)
        data = bytes(memoryview(flat.view(torch.uint8)))
        parts = type(self), data, self.dtype, tuple(self.shape), self.requires_grad
        return _rebuild, parts, vars(self) or None

    __neg__, __pos__, __abs__ = TensorBase.neg, TensorBase.positive, TensorBase.abs

    def __pow__(self, other: Any) -> Any:
        return self.pow(other) if _is_operand(other) else NotImplemented

    def __ipow__(self, other: Any) -> Any:
        return self.pow_(other) if _is_operand(other) else NotImplemented

    def __rpow__(self, other: Any) -> Any:
        return torch.pow(other, self) if _is_operand(other) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return torch.rsub(self, other) if _is_operand(other) else NotImplemented

    def __rtruediv__(self, other: Any) -> Any:
        return self.reciprocal() * other if _is_operand(other) else NotImplemented

    def __rfloordiv__(self, other: Any) -> Any:
        return torch.floor_divide(other, self) if _is_operand(other) else NotImplemented

    def __rmod__(self, other: Any) -> Any:
        return torch.remainder(other, self) if _is_operand(other) else NotImplemented

    def __rlshift__(self, other: Any) -> Any:
        return torch.bitwise_left_shift(other, self) if _is_operand(other) else NotImplemented

    def __rrshift__(self, other: Any) -> Any:
        return torch.bitwise_right_shift(other, self) if _is_operand(other) else NotImplemented

    def split(self, split_size: Any, dim: int = 0) -> tuple["Tensor", ...]:
        if isinstance(split_size, (list, tuple)):
            return self.split_with_sizes(split_size, dim)
        return TensorBase.split(self, split_size, dim)

    def norm(
        self, p: Any = "fro", dim: Any = None, keepdim: bool = False, dtype: Any = None
    ) -> "Tensor":
        return torch.norm(self, p, dim, keepdim, dtype=dtype)

    def backward(
        self,
        gradient: Any = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        torch.autograd.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self, hook: Callable[..., Any]) -> Any:
        return torch.autograd._history.add_hook(self, hook)

    def register_post_accumulate_grad_hook(self, hook: Callable[..., Any]) -> Any:
        return torch.autograd._history.add_accumulation_hook(self, hook)
