"""The tensors that a module registers when they are assigned to it."""

from typing import Any, Self

import torch
from torch import Tensor

from .._subset import module_getattr

__getattr__ = module_getattr(__name__)


class Parameter(Tensor):
    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return Tensor._make_subclass(cls, torch.empty(0) if data is None else data, requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class _BufferType(type):
    def __call__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Tensor:
        data = torch.empty(0) if data is None else data
        buffer = data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(_is_buffer=True, persistent=persistent)
        return buffer

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and getattr(value, "_is_buffer", False)


class Buffer(metaclass=_BufferType):
    """Gives a plain tensor, marked so that assigning it to a module registers a buffer."""
