"""Runs an op on the host's copies of resident tensors."""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from vkcompile import _engine
from vkcompile import _resident_memory as memory
from vkcompile._resident_memory import is_resident, natively

type Op = Any
type Arguments = tuple[Any, ...]
type Keywords = dict[str, Any]

# How often each op has had to run on the host.
op_counts: collections.Counter[str] = collections.Counter()
# For tensors that cannot tell theirs, being empty or over the host's own memory.
latest_device: Any = None

_core: Any = torch._C
_Key, _exclude = _core.DispatchKey, _core._SetExcludeDispatchKeyGuard


def tensors_in(values: Any) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def mapped(change: Callable[[torch.Tensor], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)([mapped(change, item) for item in value])
    if isinstance(value, dict):
        return {name: mapped(change, item) for name, item in value.items()}
    return change(value) if isinstance(value, torch.Tensor) else value


def device_for(args: Arguments, kwargs: Keywords) -> Any:
    for tensor in tensors_in((args, *kwargs.values())):
        if is_resident(tensor) and (device := _engine.device_of(tensor)) is not None:
            return device
    return latest_device


@contextlib.contextmanager
def as_on_plain_tensors() -> Iterator[None]:
    """Kernels rely on these keys, which PyTorch switches off around `__torch_dispatch__`."""
    with (
        _exclude(_Key.Conjugate, False),
        _exclude(_Key.Negative, False),
        _exclude(_Key.ZeroTensor, False),
    ):
        yield


def run(op: Op, args: Arguments, kwargs: Keywords, written: list[torch.Tensor]) -> Any:
    given = list(tensors_in((args, *kwargs.values())))
    for tensor in filter(is_resident, given):
        reached = memory.whole_storage(tensor) if "as_strided" in op._opname else tensor
        _engine.use_on_host(reached, any(tensor is each for each in written))
    # The host cannot grow resident memory, so an `out` gets a stand-in that it can resize, unless
    # the op must see that it shares memory with another argument.
    outs = {
        id(out): out
        for out in filter(is_resident, tensors_in(kwargs.values()))
        if any(out is each for each in written)
        and sum(_core._is_alias_of(out, each) for each in given) == 1
    }
    stand_ins = {key: memory.snapshot(out) for key, out in outs.items()}
    with as_on_plain_tensors(), natively():
        result = op(*args, **mapped(lambda tensor: stand_ins.get(id(tensor), tensor), kwargs))
    returned = {id(tensor): tensor for tensor in given}
    for key, filled in stand_ins.items():
        out = returned[id(filled)] = outs[key]
        if out.shape != filled.shape:
            out.resize_(filled.shape).as_strided_(filled.shape, filled.stride())
        _engine.use_on_host(out, True)
        with as_on_plain_tensors(), natively():
            out.copy_(filled)
    return mapped(functools.partial(_settle, device_for(args, kwargs), returned), result)


def _settle(device: Any, returned: dict[int, torch.Tensor], result: torch.Tensor) -> torch.Tensor:
    if id(result) in returned:
        return returned[id(result)]
    if memory.can_be_resident(result):
        return memory.adopt(device, result)
    # A sparse tensor would otherwise keep its arguments' memory as its parts.
    return result if result.layout is torch.strided else result.clone()


def run_on_loan(op: Op, args: Arguments, kwargs: Keywords) -> Any:
    """For an op that may do anything with its arguments, even later, as a collective does."""
    op_counts[op._name] += 1
    returned: dict[int, torch.Tensor] = {}
    lent = []

    def lend(tensor: torch.Tensor) -> torch.Tensor:
        lent.append(memory.borrow(tensor) if is_resident(tensor) else tensor)
        returned[id(lent[-1])] = tensor
        return lent[-1]

    with as_on_plain_tensors():
        result = op(*mapped(lend, args), **mapped(lend, kwargs))
    # Its results may be filled in later too, so they cannot be copied.
    return mapped(
        lambda tensor: returned.get(
            id(tensor), memory.wrap(tensor) if memory.can_be_resident(tensor) else tensor
        ),
        result,
    )
