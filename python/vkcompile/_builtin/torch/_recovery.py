"""What becomes of a call that the op table did not complete: another form of it, or an error."""

import numbers
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, _data, random
from torch._natives import TensorBase, functions
from torch._subset import unsupported
from torch._types import as_dtype

from vkcompile._engine import builtin as core

_NO_OVERLOAD = "it has no kernel for these arguments"
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "x1": "input", "x2": "other"}
_INDEX_ERRORS = (
    "the dimension is out of range",
    "the index is out of range",
    "there are more indices than dimensions",
    "a tensor with no dimensions cannot be indexed",
    "the tensor has no dimensions",
    "the mask does not have the tensor's shape",
)
_TAKE_POSITIONS = (
    "__getitem__ __setitem__ embedding index_put index_select index_fill index_copy take put"
    " cross_entropy_loss nll_loss_nd"
).split()
_FACTORIES = "arange empty eye full linspace logspace ones scalar_tensor zeros".split()
_DIVISIONS = ("div", "floor_divide", "remainder", "fmod", "floordiv", "ifloordiv", "mod", "imod")

# For one op. Each gives NotImplemented for a form that it does not know.
OTHER_FORMS: dict[str, Callable[..., Any]] = {}


class Call(NamedTuple):
    name: str
    is_method: bool
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def again(self, args: Any = None, without: str = "", **changes: Any) -> Any:
        callee = getattr(TensorBase if self.is_method else functions, self.name)
        kwargs = {key: value for key, value in self.kwargs.items() if key != without}
        return callee(*(self.args if args is None else args), **kwargs | changes)

    def __str__(self) -> str:
        keywords = [f"{key}={_describe(value)}" for key, value in self.kwargs.items()]
        return f"{self.name}({', '.join([*map(_describe, self.args), *keywords])})"


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return f"{value.dtype._name}{list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_describe, value[:8]))}{', ...' * (len(value) > 8)}]"
    is_short = isinstance(value, int | float | str | slice | torch.dtype | torch.device | None)
    return repr(value) if is_short else type(value).__name__


def _plain(value: Any) -> Any:
    """The same value in the types that the table takes. It is `value` itself if that is plain."""
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    if isinstance(value, Tensor | int | float):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, torch.device) or (isinstance(value, str) and value.startswith("cpu:")):
        _data.require_cpu(value)
        return torch.device("cpu")
    if isinstance(value, str) and type(value) is not str:
        return str.__str__(value)
    if isinstance(value, type) and value in (bool, int, float):
        return as_dtype(value)
    return value


def _as_number(value: Any) -> Any:
    if isinstance(value, list | tuple):
        items = [_as_number(item) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    is_number = isinstance(value, Tensor) and value.ndim == 0
    return (
        value.item() if is_number and not (value.requires_grad and core.grad_enabled()) else value
    )


def _with_one_change(call: Call, change: Callable[[Any], Any], first: int = 0) -> Call | None:
    """Changes the last argument that `change` has another value for."""
    for key, value in reversed(call.kwargs.items()):
        if (changed := change(value)) is not value:
            return call._replace(kwargs=call.kwargs | {key: changed})
    for position in reversed(range(first, len(call.args))):
        if (changed := change(call.args[position])) is not call.args[position]:
            return call._replace(args=(*call.args[:position], changed, *call.args[position + 1 :]))
    return None


def _fill_out(call: Call) -> Any:
    result, out = call.again(without="out"), call.kwargs["out"]
    if out is None:
        return result
    pairs = [(out, result)] if isinstance(out, Tensor) else zip(out, result, strict=True)
    for target, value in pairs:
        if torch.is_grad_enabled() and (target.requires_grad or value.requires_grad):
            raise RuntimeError(f"{call.name}(): out= cannot be used with tensors that require grad")
        if not torch.can_cast(value.dtype, target.dtype):
            raise RuntimeError(f"{call.name}(): {value.dtype} cannot be cast to {target.dtype}")
        if target.shape != value.shape:
            target.data = target.new_empty(value.shape)
        target.copy_(value)
    return out


def _without_options(call: Call) -> Any:
    """Deals with one of the keywords that many ops share."""
    kwargs = call.kwargs
    _data.require_cpu(kwargs.get("device"))
    if kwargs.get("requires_grad"):
        return call.again(without="requires_grad").requires_grad_()
    if kwargs.get("generator") is not None:
        with random.drawing_from(kwargs["generator"]):
            return call.again(without="generator")
    if "out" in kwargs and not call.is_method:
        return _fill_out(call)
    for theirs, ours in _NUMPY_NAMES.items():
        if theirs in kwargs and ours not in kwargs:
            return call.again(without=theirs, **{ours: kwargs[theirs]})
    return NotImplemented


def _in_another_form(call: Call, reason: str) -> Any:
    if (result := _without_options(call)) is not NotImplemented:
        return result
    if call.name in OTHER_FORMS:
        if (result := OTHER_FORMS[call.name](*call.args, **call.kwargs)) is not NotImplemented:
            return result
    changed = _with_one_change(call, _plain)
    if changed is None and reason == "it reads memory that it also writes":
        target = call.args[0]
        changed = _with_one_change(call, lambda x: x.clone() if x is target else x, first=1)
    if changed is None and not call.name.startswith("__"):
        changed = _with_one_change(call, _as_number, first=0 if call.name in _FACTORIES else 1)
    if (
        changed is None
        and call.name.startswith("__")
        and hasattr(call.args[-1], "__array_interface__")
    ):
        changed = call._replace(args=(*call.args[:-1], torch.as_tensor(call.args[-1])))
    return NotImplemented if changed is None else changed.again()


def _data_error(call: Call) -> Exception:
    if call.name.strip("_") in _DIVISIONS:
        return RuntimeError("ZeroDivisionError")
    if call.name in _TAKE_POSITIONS or call.name[:-1] in _TAKE_POSITIONS:
        return IndexError(f"{call}: an index is out of range")
    return RuntimeError(f"{call}: an index or another value in a tensor is out of range")


def recover(name: str, is_method: bool, args: Any, kwargs: Any, problem: str, reason: str) -> Any:
    call = Call(name, is_method, args, kwargs)
    if problem == "data":
        raise _data_error(call)
    if problem == "refused" and not reason.startswith("it warns"):
        if name == "__len__":
            raise TypeError("len() of a 0-d tensor")
        is_slice = reason == "the step must be positive" and name.startswith("__")
        if is_slice or (name == "cat" and reason == "there is nothing to join"):
            raise ValueError(f"{call}: {reason}")
        raise (IndexError if reason in _INDEX_ERRORS else RuntimeError)(f"{call}: {reason}")
    if (result := _in_another_form(call, reason)) is not NotImplemented:
        return result
    if reason != _NO_OVERLOAD:
        raise unsupported(f"{call}, where {reason},")
    if name.startswith("__") and len(args) == 2 and not name.endswith("item__"):
        return NotImplemented
    raise TypeError(
        f"{call}: the arguments are invalid, or this form is not in vkcompile's built-in subset of"
        " PyTorch"
    )
