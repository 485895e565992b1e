"""The type of the tensors that stay on a device.

PyTorch's ops reach `__torch_dispatch__`. The methods here are those that would go around it, and
read or hand out the host's memory while only the device's copy is current.
"""

import copy
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from vkcompile import _engine
from vkcompile import _resident_dispatch as dispatch
from vkcompile import _resident_memory as memory
from vkcompile._controls import is_compiling

_Base: Any = torch._C.TensorBase
_get_data = _Base.data.__get__


def _on_loan(name: str) -> Callable[..., Any]:
    def method(self: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        alias = memory.borrow(self).requires_grad_(self.requires_grad)
        others = [memory.borrow(arg) if memory.is_resident(arg) else arg for arg in args]
        result = getattr(alias, name)(*others, **kwargs)
        return self if result is alias else result

    method.__name__ = name
    return method


def _address(name: str) -> Callable[[torch.Tensor], int]:
    def method(self: torch.Tensor) -> int:
        _engine.use_on_host(self, True)
        return int(getattr(_Base, name)(self))

    method.__name__ = name
    return method


def _names_the_host(device: object) -> bool:
    # A `torch.device` does not: `x.to(y.device)` is everywhere, and means to keep them together.
    return type(device) is str and device in ("cpu", "cpu:0")


def text_of(resident: torch.Tensor) -> str:
    """What a plain tensor in its place would print."""
    plain, node = memory.snapshot(resident), resident.grad_fn
    if node is None:
        return repr(plain.requires_grad_(resident.requires_grad))
    suffix = f"grad_fn=<{node.name().rpartition('::')[2]}>"
    return str(torch._tensor_str._add_suffixes(repr(plain)[:-1], [suffix], len("tensor("), False))


class DeviceTensor(torch.Tensor):
    """A tensor that `to_device` has put on a device, or that was computed from one."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    __torch_dispatch__: Any = classmethod(dispatch.dispatch)
    # Consumers then ask `__dlpack__`, which knows that it has lent the memory.
    __dlpack_c_exchange_api__ = None

    numpy, __dlpack__ = _on_loan("numpy"), _on_loan("__dlpack__")
    apply_, map_, map2_ = _on_loan("apply_"), _on_loan("map_"), _on_loan("map2_")
    data_ptr, const_data_ptr = _address("data_ptr"), _address("const_data_ptr")

    def cpu(self, memory_format: torch.memory_format = torch.preserve_format) -> torch.Tensor:
        if is_compiling() and torch.empty_like(self).is_contiguous():
            plain = torch.empty(self.shape, dtype=self.dtype, device="cpu").copy_(self)
        else:
            plain = memory.to_host(self)
        return plain.to(memory_format=memory_format)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        if _names_the_host(args[0] if args else kwargs.get("device")):
            return self.cpu().to(*args, **kwargs)
        return _Base.to(self, *args, **kwargs)

    def tolist(self) -> Any:
        return memory.snapshot(self).tolist()

    def untyped_storage(self) -> torch.UntypedStorage:
        return memory.borrow_storage(self)

    def as_subclass(self, cls: Any) -> Any:
        return _Base.as_subclass(self, cls) if cls is DeviceTensor else self.cpu().as_subclass(cls)

    def share_memory_(self) -> NoReturn:
        raise RuntimeError("processes cannot share a tensor that is on a device; call .cpu() first")

    @property
    def data(self) -> Any:
        return _get_data(self)

    @data.setter
    def data(self, value: Any) -> None:
        memory.assign_data(self, value)

    def __complex__(self) -> complex:
        _engine.use_on_host(self, False)
        return super().__complex__()

    def __format__(self, spec: str) -> str:
        if self.dim() == 0:
            return format(self.detach().item(), spec)
        return object.__format__(self, spec)

    def __repr__(self) -> str:  # type: ignore[override]
        heading = "Parameter containing:\n" if isinstance(self, torch.nn.Parameter) else ""
        return heading + text_of(self)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return memory.dressed_as(self, memory.borrow(self)).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        if not self.is_leaf:  # PyTorch refuses it
            return super().__deepcopy__(memo)  # type: ignore[no-untyped-call]
        if memory.is_parameter(self):
            return torch.nn.Parameter(self.detach().clone(), self.requires_grad)
        key = (DeviceTensor, _Base.untyped_storage(self)._cdata)
        if key not in memo:
            memo[key] = memory.whole_storage(self).clone()
        result = memo[id(self)] = memory.view_like(self, memo[key], self.storage_offset())
        result.requires_grad_(self.requires_grad)
        result.grad = copy.deepcopy(self.grad, memo)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result


memory.DeviceTensor = DeviceTensor
_engine.fetch_before_conversions(DeviceTensor)


def next_seed() -> int:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return int(torch.empty((), dtype=torch.int64).random_())
