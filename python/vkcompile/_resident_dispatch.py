"""Runs the ops that uncompiled code applies to resident tensors."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

from vkcompile import _engine
from vkcompile import _resident_host as host
from vkcompile import _resident_memory as memory
from vkcompile import _resident_rewrites as rewrites
from vkcompile._resident_host import Arguments, Keywords, Op
from vkcompile._resident_memory import is_resident, natively

type Handler = Callable[[Op, Arguments, Keywords], Any]

_Key = torch._C.DispatchKey
_exclude = torch._C._SetExcludeDispatchKeyGuard
_Base: Any = torch._C.TensorBase
# Their results share memory with the argument, although their schemas do not say so.
_HIDDEN_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_READ_NO_ELEMENTS = ("is_set_to", "is_same_size", "is_pinned", "is_contiguous", "sym_numel")
_ALLOCATORS = ("empty_like", "new_empty", "new_empty_strided")


def dispatch(
    cls: type, op: Op, types: tuple[type, ...], args: Arguments = (), kwargs: Keywords | None = None
) -> Any:
    if len(types) > 1:
        return NotImplemented
    return _handler(op)(op, args, kwargs or {})


@functools.cache
def _handler(op: Op) -> Handler:
    name = op._opname
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if has_kernel(_Key.CompositeImplicitAutograd) and not has_kernel(_Key.CPU):
        handled = [key for key in (_Key.ADInplaceOrView, _Key.AutocastCPU) if has_kernel(key)]
        keys = map(torch._C.DispatchKeySet, handled)
        none = torch._C.DispatchKeySet(_Key.Undefined)
        return functools.partial(_decompose, functools.reduce(operator.or_, keys, none))
    if op.namespace != "aten":
        return host.run_on_loan
    if op.is_view or name in _HIDDEN_VIEWS:
        return _make_view
    if name in ("resize_", "resize_as_"):
        return _resize
    if torch.Tag.inplace_view in op.tags or name in _READ_NO_ELEMENTS:
        return _change_layout
    if name in _ALLOCATORS:
        return _allocate
    if name == "_local_scalar_dense":
        return _read_number
    if name == "copy_":
        return _copy
    if name.startswith("_foreach_") and has_kernel(_Key.CompositeExplicitAutograd):
        return _run_each
    return _compute


@functools.cache
def _written_parameters(op: Op) -> list[tuple[int, str]]:
    return [
        (position, parameter.name)
        for position, parameter in enumerate(op._schema.arguments)
        # The normalizations update their running statistics without declaring it.
        if parameter.is_write or parameter.name.startswith("running_")
    ]


def _written(op: Op, args: Arguments, kwargs: Keywords) -> list[torch.Tensor]:
    places = _written_parameters(op)
    return list(
        host.tensors_in(args[at] if at < len(args) else kwargs.get(name) for at, name in places)
    )


def _decompose(handled: Any, op: Op, args: Arguments, kwargs: Keywords) -> Any:
    """Only autograd's absence lets such an op get here whole.

    Its parts see the caller's modes, except those that have dealt with the op itself.
    """
    with torch.overrides.enable_reentrant_dispatch(), torch._C._ExcludeDispatchKeyGuard(handled):
        return op._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)


def _run_each(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    """PyTorch's own loop over the lists. It leaves counting writes to the ops that it calls."""
    for scalars in filter(is_resident, args):
        _engine.use_on_host(scalars, False)
    with _exclude(_Key.ADInplaceOrView, False), host.as_on_plain_tensors():
        return op._op_dk(_Key.CompositeExplicitAutograd, *args, **kwargs)


def _make_view(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    def wrap(view: torch.Tensor) -> torch.Tensor:
        if memory.can_be_resident(view):
            return memory.wrap(view)
        if not is_resident(view):
            _engine.lend_for_good(args[0])
        return view

    for other in host.tensors_in(args[1:]):
        if is_resident(other):
            _engine.lend_for_good(other)
    with natively():
        result = op(*args, **kwargs)
    return host.mapped(wrap, result) if is_resident(args[0]) else result


def _change_layout(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    if op._opname == "set_" and not is_resident(args[0]):
        _engine.lend_for_good(args[1])
    with natively():
        return op(*args, **kwargs)


def _resize(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    tensor, sizes = args[0], args[1] if op._opname == "resize_" else args[1].shape
    if is_resident(tensor) and min(sizes, default=1) > 0:
        _reserve(tensor, tensor.storage_offset() + torch.Size(sizes).numel())
    return _change_layout(op, args, kwargs)


def _reserve(tensor: torch.Tensor, length: int) -> None:
    """Grows the storage itself, so that its views follow."""
    storage, wanted = _Base.untyped_storage(tensor), length * tensor.element_size()
    if wanted <= storage.nbytes() or storage.resizable():
        return
    old = memory.whole_storage(tensor).view(torch.uint8)
    new = _engine.allocate_like(
        host.device_for((tensor,), {}), torch.empty(wanted, dtype=torch.uint8)
    )
    new[: len(old)] = old
    # A swap needs one side to be empty.
    storage._swap_data_ptr_(torch.UntypedStorage(0))
    storage._swap_data_ptr_(_Base.untyped_storage(new))


def _allocate(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    with natively():
        blank = op(*args, **kwargs)
    if not memory.can_be_resident(blank) or blank.is_conj() or blank.is_neg():
        return blank
    return _engine.allocate_like(host.device_for(args, kwargs), blank)


def _read_number(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    _engine.use_on_host(args[0], False)
    with natively():
        return op(*args)


def _are_the_same_view(a: torch.Tensor, b: torch.Tensor) -> bool:
    def view(x: torch.Tensor) -> tuple[Any, ...]:
        return _Base.data_ptr(x), x.dtype, x.shape, x.stride(), x.is_conj(), x.is_neg()

    return is_resident(a) and is_resident(b) and view(a) == view(b)


def _copy(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    target, source = args[:2]
    # `x[i] += 1` ends by copying a view to its twin, and no graph takes inputs that overlap.
    if _are_the_same_view(target, source):
        return target
    crosses = is_resident(target) != is_resident(source)
    if crosses and target.is_neg() == source.is_neg() and _engine.transfer(target, source):
        return target
    if is_resident(target):
        return _compute(op, args, kwargs)
    return _engine.with_transfer_lock(host.run, op, args, kwargs, [target])


def _compute(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    written = _written(op, args, kwargs)
    rewrite = rewrites.find(op)
    if rewrite is not None and all(map(is_resident, written)):
        counted = tuple(tensor for tensor in written if not tensor.is_inference())
        versions = tuple(tensor._version for tensor in counted)
        result = rewrite(host.device_for(args, kwargs), *args, **kwargs)
        if result is not NotImplemented:
            if counted:
                # A graph counts its own writes, and PyTorch is about to count this one.
                torch._C._autograd._unsafe_set_version_counter(counted, versions)
            return result
    host.op_counts[op._opname] += 1
    return _engine.with_transfer_lock(host.run, op, args, kwargs, written)
