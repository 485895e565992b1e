"""What the bridge asks of PyTorch in Python: its native callables, and ops outside the table."""

import functools
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from vkcompile import _builtin

# These write to their arguments, or act on something else, without saying so in their schemas.
_UNDECLARED_EFFECTS = ("batch_norm", "instance_norm", "fake_quant", "rrelu", "pin_memory")
_PURE_PRIVATE_OPS = ("_foreach_", "_native_multi_head_attention", "_transformer_encoder_layer_fwd")
# Of the built-in torch's ops, which have no tags.
_SIZED_BY_DATA = (
    "bincount masked_select nonzero one_hot repeat_interleave unique unique_consecutive where"
).split()


class RefusedError(Exception):
    """The op cannot be a host op. The arguments are the kind of break and the reason."""


class Purity(NamedTuple):
    in_place: bool
    random: bool
    takes_device: bool


def native_callables() -> Iterator[tuple[object, str, str]]:
    """Yield each native callable with its name and where it lives."""
    core: Any = torch._C
    for name, member in vars(core.TensorBase).items():
        if isinstance(member, types.GetSetDescriptorType):
            yield member, name, "attribute"
        elif isinstance(member, types.MethodDescriptorType | types.WrapperDescriptorType):
            yield member, name, "method"
    for home in (core._VariableFunctions, core._nn, core._linalg, core._special, core._fft, core):
        for name in dir(home):
            member = getattr(home, name)
            is_own = not name.startswith("__") and "has_torch_function" not in name
            if is_own and isinstance(member, types.BuiltinFunctionType):
                yield member, name, "global" if home is core else "function"
    for constructor in (torch.device, torch.finfo, torch.iinfo, torch.Size):
        yield constructor, constructor.__name__, "global"


def autocast_nesting() -> int:
    """Read the depth of autocast blocks, for which PyTorch has no getter."""
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def has_saved_tensor_hooks() -> bool:
    """Whether a program's own hooks would see what is saved. A checkpoint's do not care."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return hooks is not None and not hasattr(hooks[0], "_checkpoint_internal")


@functools.cache
def _purity(name: str) -> Purity:
    packet: Any = getattr(torch.ops.aten, name, None)
    known = packet.overloads() if hasattr(packet, "overloads") else []
    overloads = [getattr(packet, each) for each in known]
    overloads = [
        op
        for op in overloads
        if torch._C._dispatch_has_kernel(op.name())
        and not any(argument.is_out for argument in op._schema.arguments)
    ]
    tags = {tag for op in overloads for tag in op.tags}
    if torch.Tag.dynamic_output_shape in tags:
        raise RefusedError("shape", "the result's size depends on the data")
    if torch.Tag.data_dependent_output in tags:
        raise RefusedError("value", "it gives a tensor's data to Python")

    private = name.startswith("_") and not name.startswith(_PURE_PRIVATE_OPS)
    if not overloads or private or any(word in name for word in _UNDECLARED_EFFECTS):
        raise RefusedError("unknown", "it is not known to be free of side effects")
    in_place = name.endswith("_")
    for op in overloads:
        arguments = op._schema.arguments
        aliased = [index for index, argument in enumerate(arguments) if argument.alias_info]
        if aliased != ([0] if in_place else []) or torch.Tag.inplace_view in tags:
            raise RefusedError("unknown", "it makes a view or changes more than a tensor's data")
    takes_device = any(arg.name == "device" for op in overloads for arg in op._schema.arguments)
    return Purity(in_place, torch.Tag.nondeterministic_seeded in tags, takes_device)


def predict(
    callee: Callable[..., object],
    name: str,
    args: tuple[object, ...],
    kwargs: dict[str, Any],
    stand_ins: list[torch.Tensor],
) -> tuple[object, bool, bool]:
    """Run an op on meta tensors. Return its result, and whether it is in place and random."""
    if _builtin.is_active():
        if name in _SIZED_BY_DATA:
            raise RefusedError("shape", "the result's size depends on the data")
        raise RefusedError("unknown", "the built-in torch runs it outside graphs")
    purity = _purity(name)
    if kwargs.get("out") is not None or kwargs.get("requires_grad") or kwargs.get("pin_memory"):
        raise RefusedError("unknown", "it is called with out, requires_grad or pin_memory")
    if str(kwargs.get("device")) not in ("None", "cpu"):
        raise RefusedError("tensor", "its result is not on the CPU")
    if "device" in kwargs or (purity.takes_device and not stand_ins):
        kwargs["device"] = "meta"
    elif not stand_ins:
        raise RefusedError("unknown", "it takes no tensor")
    if purity.in_place and not (args and isinstance(args[0], torch.Tensor)):
        raise RefusedError("unknown", "it writes to several tensors")

    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            result = callee(*args, **kwargs)
    except NotImplementedError:
        raise RefusedError("unknown", "its result cannot be predicted without data") from None
    except Exception as error:
        if "meta tensor" in str(error):
            raise RefusedError("value", "it takes a number from a tensor's data") from None
        raise RefusedError("raises", str(error).partition("\n")[0]) from None
    if any(issubclass(warning.category, UserWarning) for warning in caught):
        raise RefusedError("unknown", "it gives a warning")

    if not purity.in_place:
        _require_fresh_tensors(result, stand_ins)
    return result, purity.in_place, purity.random


def _require_fresh_tensors(result: object, stand_ins: list[torch.Tensor]) -> None:
    seen = list(stand_ins)
    for part in result if isinstance(result, tuple | list) else [result]:
        if not isinstance(part, torch.Tensor) or not part.is_meta:
            raise RefusedError("unknown", "its result is not made of tensors")
        if part.layout != torch.strided or part.is_nested:
            raise RefusedError("tensor", "its result is not a strided tensor")
        if any(part.untyped_storage() is other.untyped_storage() for other in seen):
            raise RefusedError("unknown", "its result shares memory with another tensor")
        seen.append(part)
