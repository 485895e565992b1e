"""Runs the ops that uncompiled code applies to resident tensors."""

import collections
import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import torch

from vkcompile import _engine
from vkcompile import _resident_memory as memory
from vkcompile import _resident_rewrites as rewrites
from vkcompile._resident_memory import is_resident, natively

type Op = Any
type Arguments = tuple[Any, ...]
type Keywords = dict[str, Any]
type Handler = Callable[[Op, Arguments, Keywords], Any]

# How often each op has had to run on the host.
host_ops: collections.Counter[str] = collections.Counter()
# For tensors that cannot tell theirs, being empty or over the host's own memory.
latest_device: Any = None

_Key = torch._C.DispatchKey
_exclude = torch._C._SetExcludeDispatchKeyGuard
_core: Any = torch._C
_Base = _core.TensorBase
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
        return _run_on_loan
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


def _tensors(values: Any) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _mapped(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)([_mapped(change, item) for item in value])
    if isinstance(value, dict):
        return {name: _mapped(change, item) for name, item in value.items()}
    return change(value) if isinstance(value, torch.Tensor) else value


def _device(args: Arguments, kwargs: Keywords) -> Any:
    for tensor in _tensors((args, *kwargs.values())):
        if is_resident(tensor) and (device := _engine.device_of(tensor)) is not None:
            return device
    return latest_device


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
    return list(_tensors(args[at] if at < len(args) else kwargs.get(name) for at, name in places))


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
    with _exclude(_Key.ADInplaceOrView, False), _as_on_plain_tensors():
        return op._op_dk(_Key.CompositeExplicitAutograd, *args, **kwargs)


def _make_view(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    def wrap(view: torch.Tensor) -> torch.Tensor:
        if memory.can_be_resident(view):
            return memory.wrap(view)
        if not is_resident(view):
            _engine.lend_for_good(args[0])
        return view

    for other in _tensors(args[1:]):
        if is_resident(other):
            _engine.lend_for_good(other)
    with natively():
        result = op(*args, **kwargs)
    return _mapped(wrap, result) if is_resident(args[0]) else result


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
    new = _engine.allocate_like(_device((tensor,), {}), torch.empty(wanted, dtype=torch.uint8))
    new[: len(old)] = old
    # A swap needs one side to be empty.
    storage._swap_data_ptr_(torch.UntypedStorage(0))
    storage._swap_data_ptr_(_Base.untyped_storage(new))


def _allocate(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    with natively():
        blank = op(*args, **kwargs)
    if not memory.can_be_resident(blank) or blank.is_conj() or blank.is_neg():
        return blank
    return _engine.allocate_like(_device(args, kwargs), blank)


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
    return _engine.with_transfer_lock(_run_on_host, op, args, kwargs, [target])


def _compute(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    written = _written(op, args, kwargs)
    rewrite = rewrites.find(op)
    if rewrite is not None and all(map(is_resident, written)):
        counted = tuple(tensor for tensor in written if not tensor.is_inference())
        versions = tuple(tensor._version for tensor in counted)
        result = rewrite(_device(args, kwargs), *args, **kwargs)
        if result is not NotImplemented:
            if counted:
                # A graph counts its own writes, and PyTorch is about to count this one.
                torch._C._autograd._unsafe_set_version_counter(counted, versions)
            return result
    host_ops[op._opname] += 1
    return _engine.with_transfer_lock(_run_on_host, op, args, kwargs, written)


@contextlib.contextmanager
def _as_on_plain_tensors() -> Iterator[None]:
    """Kernels rely on these keys, which PyTorch switches off around `__torch_dispatch__`."""
    with (
        _exclude(_Key.Conjugate, False),
        _exclude(_Key.Negative, False),
        _exclude(_Key.ZeroTensor, False),
    ):
        yield


def _run_on_host(op: Op, args: Arguments, kwargs: Keywords, written: list[torch.Tensor]) -> Any:
    given = list(_tensors((args, *kwargs.values())))
    for tensor in filter(is_resident, given):
        reached = memory.whole_storage(tensor) if "as_strided" in op._opname else tensor
        _engine.use_on_host(reached, any(tensor is each for each in written))
    # The host cannot grow resident memory, so an `out` gets a stand-in that it can resize, unless
    # the op must see that it shares memory with another argument.
    outs = {
        id(out): out
        for out in filter(is_resident, _tensors(kwargs.values()))
        if any(out is each for each in written)
        and sum(_core._is_alias_of(out, each) for each in given) == 1
    }
    stand_ins = {key: memory.snapshot(out) for key, out in outs.items()}
    with _as_on_plain_tensors(), natively():
        result = op(*args, **_mapped(lambda tensor: stand_ins.get(id(tensor), tensor), kwargs))
    returned = {id(tensor): tensor for tensor in given}
    for key, filled in stand_ins.items():
        out = returned[id(filled)] = outs[key]
        if out.shape != filled.shape:
            out.resize_(filled.shape).as_strided_(filled.shape, filled.stride())
        _engine.use_on_host(out, True)
        with _as_on_plain_tensors(), natively():
            out.copy_(filled)
    return _mapped(functools.partial(_settle, _device(args, kwargs), returned), result)


def _settle(device: Any, returned: dict[int, torch.Tensor], result: torch.Tensor) -> torch.Tensor:
    if id(result) in returned:
        return returned[id(result)]
    if memory.can_be_resident(result):
        return memory.adopt(device, result)
    # A sparse tensor would otherwise keep its arguments' memory as its parts.
    return result if result.layout is torch.strided else result.clone()


def _run_on_loan(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    """For an op that may do anything with its arguments, even later, as a collective does."""
    host_ops[op._name] += 1
    returned: dict[int, torch.Tensor] = {}
    lent = []

    def lend(tensor: torch.Tensor) -> torch.Tensor:
        lent.append(memory.borrow(tensor) if is_resident(tensor) else tensor)
        returned[id(lent[-1])] = tensor
        return lent[-1]

    with _as_on_plain_tensors():
        result = op(*_mapped(lend, args), **_mapped(lend, kwargs))
    # Its results may be filled in later too, so they cannot be copied.
    return _mapped(
        lambda tensor: returned.get(
            id(tensor), memory.wrap(tensor) if memory.can_be_resident(tensor) else tensor
        ),
        result,
    )
