"""What `cond` and `while_loop` mean. The engine has models of `choose` and `repeat`."""

from typing import Any

import torch
import torch.utils._pytree

from vkcompile._standins.intrinsics import ABSENT
from vkcompile._standins.registry import Function, replaces

# A graph carries Python's numbers in tensors of these.
DTYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
# Classes that PyTorch has been told are containers.
PYTREE_NODES = torch.utils._pytree.SUPPORTED_NODES


def run_branch(function: Function, operands: tuple[Any, ...]) -> Any:
    try:
        return function(*operands)
    except BaseException:
        return ABSENT


def decide(pred: Any) -> bool:
    """Reads a predicate with no break, once the graph that would have read it has failed."""
    return bool(pred)


def comes_from_graph(pred: Any) -> bool:
    """Whether a number is symbolic or late. Asked first, since after a cut it is a plain one."""
    return False


def choose(
    pred: Any,
    came_from_graph: bool,
    true_fn: Function,
    false_fn: Function,
    operands: tuple[Any, ...],
) -> Any:
    return true_fn(*operands) if decide(pred) else false_fn(*operands)


def repeat(test: Function, body: Function, carried: tuple[Any, ...]) -> tuple[Any, ...]:
    while decide(test(*carried)):
        carried = tuple(body(*carried))
    return carried


def _require_functions(caller: str, first: object, second: object) -> None:
    if not (callable(first) and callable(second)):
        culprit = type(second if callable(first) else first).__name__
        raise RuntimeError(f"{caller}() needs two callable functions, but one is a {culprit}")


def _as_tuple(caller: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, (tuple, list)):
        raise RuntimeError(
            f"{caller}() needs its operands in a tuple or list, not a {type(values).__name__};"
            " a single operand is written (x,)"
        )
    return tuple(values)


@replaces(torch.cond, torch.ops.higher_order.cond)
def cond(pred: Any, true_fn: Function, false_fn: Function, operands: Any = ()) -> Any:
    if isinstance(pred, torch.Tensor):
        if pred.numel() != 1:
            raise RuntimeError(
                "cond() needs a bool or a single-element tensor as its predicate, not a tensor of"
                f" shape {list(pred.shape)}; reduce it with any() or all()"
            )
    elif not isinstance(pred, (int, float)):
        raise RuntimeError(
            f"cond() needs a bool or a tensor as its predicate, not a {type(pred).__name__}"
        )
    _require_functions("cond", true_fn, false_fn)
    return choose(pred, comes_from_graph(pred), true_fn, false_fn, _as_tuple("cond", operands))


@replaces(torch.while_loop)
def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: Any) -> tuple[Any, ...]:
    _require_functions("while_loop", cond_fn, body_fn)
    return repeat(cond_fn, body_fn, _as_tuple("while_loop", carried_inputs))


@replaces(torch.ops.higher_order.while_loop)
def _while_loop_op(test: Function, body: Function, carried: Any, extra: Any, /) -> tuple[Any, ...]:
    return while_loop(
        lambda *values: test(*values, *extra), lambda *values: body(*values, *extra), carried
    )
