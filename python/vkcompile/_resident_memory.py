"""Moves memory between resident tensors and plain ones, or shares it."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import _engine

type Move = Callable[[torch.Tensor], torch.Tensor]

# Set by `_resident`, whose class is built from this module.
DeviceTensor: Any = None

_Base: Any = torch._C.TensorBase
# Ops within it act on the host's memory, and so must be given a current copy.
natively = torch._C._DisableTorchDispatch

# By address. While one is in use, tensors that share memory are seen to share it.
_lent_storages: weakref.WeakValueDictionary[int, torch.UntypedStorage]
_lent_storages = weakref.WeakValueDictionary()


def is_resident(value: object) -> bool:
    return type(value) is DeviceTensor


def is_parameter(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter)


def can_be_resident(value: object) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.is_cpu
        and value.layout is torch.strided
        and not (value.is_quantized or value.is_nested or value._is_zerotensor())
        and torch._C._has_storage(value)
    )


def wrap(plain: torch.Tensor) -> torch.Tensor:
    resident: torch.Tensor = torch.Tensor._make_subclass(DeviceTensor, plain)
    return resident


def flat(storage: torch.UntypedStorage, dtype: torch.dtype) -> torch.Tensor:
    with natively():
        return torch.empty(0, dtype=dtype, device="cpu").set_(storage)


def _over(storage: torch.UntypedStorage, like: torch.Tensor, offset: Any) -> torch.Tensor:
    alias = flat(storage, like.dtype)
    with natively():
        alias.as_strided_(like.shape, like.stride(), offset)
    torch._C._set_conj(alias, like.is_conj())
    torch._C._set_neg(alias, like.is_neg())
    return alias


def view_like(like: torch.Tensor, resident: torch.Tensor, offset: Any) -> torch.Tensor:
    """A tensor with the dtype and layout of `like`, in the storage of `resident`."""
    return wrap(_over(_Base.untyped_storage(resident), like, offset))


def whole_storage(resident: torch.Tensor) -> torch.Tensor:
    storage = _Base.untyped_storage(resident)
    dtype = torch.uint8 if storage.nbytes() % 4 else torch.int32
    return wrap(flat(storage, dtype))


def borrow_storage(resident: torch.Tensor) -> torch.UntypedStorage:
    """The host's memory. Until the last reference to it goes, the device works from it."""
    own: torch.UntypedStorage = _Base.untyped_storage(resident)
    lent = _lent_storages.get(own.data_ptr())
    # Moving a storage to shared memory changes its address, and ends the loan.
    if lent is not None and lent.data_ptr() == own.data_ptr():
        return lent
    with natively():
        loan = _engine.lend(flat(own, torch.uint8))
    # A storage that is itself a loan may be a part of the memory.
    if loan is None or loan.numel() != own.nbytes():
        return own
    return _lent_storages.setdefault(own.data_ptr(), loan.untyped_storage())


def borrow(resident: torch.Tensor) -> torch.Tensor:
    """A plain tensor that shares the elements, for as long as it or any alias of it lives."""
    return _over(borrow_storage(resident), resident, resident.storage_offset())


def snapshot(resident: torch.Tensor) -> torch.Tensor:
    """A plain copy, with no gradient."""
    with torch.no_grad():
        return to_host(resident)


def dressed_as(resident: torch.Tensor, plain: torch.Tensor) -> torch.Tensor:
    """What `resident` would be, as a leaf, if it had never been moved."""
    if is_parameter(resident):
        plain = torch.nn.Parameter(plain, False)
    vars(plain).update(vars(resident))
    vars(plain).pop("_is_param", None)
    return plain.requires_grad_(resident.requires_grad)


def _copied(target: torch.Tensor, source: torch.Tensor, move_back: Move) -> torch.Tensor:
    target.copy_(source)
    if not target.is_inference():
        torch._C._autograd._unsafe_set_version_counter((target,), (0,))
    if target.grad_fn is not None:
        target.grad_fn.register_prehook(
            lambda grads: (grads[0] if grads[0] is None else move_back(grads[0]),)
        )
    return target


def _blank_like(tensor: torch.Tensor) -> torch.Tensor:
    with natively():
        return torch.empty_like(tensor, device="cpu")


def to_host(tensor: torch.Tensor) -> torch.Tensor:
    """A plain copy of a resident tensor, whose gradient goes back to the device."""
    if not is_resident(tensor):
        return tensor
    device = _engine.device_of(tensor)
    move_back = to_host if device is None else functools.partial(to_device, device)
    return _copied(_blank_like(tensor), tensor, move_back)


def to_device(device: _engine.Device, tensor: torch.Tensor) -> torch.Tensor:
    """A resident copy of a tensor that is elsewhere, whose gradient goes back to the host."""
    if is_resident(tensor) and (_engine.device_of(tensor) is device or tensor.numel() == 0):
        return tensor
    plain = to_host(tensor)
    if not can_be_resident(plain):
        return plain
    return _copied(_engine.allocate_like(device, _blank_like(plain)), plain, to_host)


def adopt(device: _engine.Device, plain: torch.Tensor) -> torch.Tensor:
    """A resident tensor for what the host has computed. It is uploaded if the device needs it."""
    resident: torch.Tensor = _engine.allocate_like(device, plain)
    _engine.use_on_host(resident, True)
    with natively():
        # Unlike a copy of the elements, this takes any strides.
        length = _Base.untyped_storage(resident).nbytes() // plain.element_size()
        torch._C._set_conj(resident, plain.is_conj())
        torch._C._set_neg(resident, plain.is_neg())
        resident.as_strided([length], [1]).copy_(plain.as_strided([length], [1]))
    return resident


def assign_data(resident: Any, data: object) -> None:
    """Plain data takes a parameter back to the host, which is how `Module.cpu` works."""
    # What else holds it, as DistributedDataParallel does, must go on seeing it. One reference is
    # allowed for the autograd graph of an earlier step.
    if type(data) is torch.Tensor and is_parameter(resident) and resident._use_count() <= 2:
        replace_parameter(resident, data, to_host)
    else:
        _Base.data.__set__(resident, data)


def replace_parameter(parameter: Any, data: torch.Tensor, move: Move) -> None:
    """Gives a parameter other data and the type that goes with it. `move` brings its gradient."""
    # Only a new tensor can gain or lose `__torch_dispatch__`, so the two objects trade tensors.
    former: Any = torch.nn.Parameter(data, parameter.requires_grad)
    grad = parameter.grad
    torch._C._swap_tensor_impl(parameter, former)
    parameter.__class__, former.__class__ = type(former), type(parameter)
    vars(parameter).pop("_is_param", None)
    vars(parameter).update(vars(former))
    if grad is not None and grad.shape == data.shape:
        with torch.no_grad():
            parameter.grad = move(grad).to(data.dtype)
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks"):
        hooks = getattr(parameter, name)
        if hooks is not None:
            setattr(parameter, name, hooks)
            setattr(former, name, type(hooks)())
    if former.requires_grad and former._use_count() > 1:
        former.grad = None
        former.register_post_accumulate_grad_hook(
            functools.partial(_pass_gradient_on, weakref.ref(parameter), move)
        )


def _pass_gradient_on(heir: Callable[[], Any], move: Move, former: torch.Tensor) -> None:
    """For an autograd graph that was made before the parameter moved."""
    grad, former.grad = former.grad, None
    if (parameter := heir()) is not None and grad is not None:
        parameter.backward(move(grad).to(parameter.dtype))
