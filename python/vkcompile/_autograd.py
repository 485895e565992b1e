"""The autograd nodes of compiled graphs. Their work is done in python/bridge/autograd.cpp."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction

type Gradients = list[torch.Tensor | None]
type Modes = tuple[bool, bool, torch.dtype, torch.Tensor | None]
type NameFinder = tuple[torch.dtype | None, Callable[[], torch.Tensor | None]]

_keeps_graph = torch._C._autograd._get_current_graph_task_keep_graph
top_hooks: Any = torch._C._autograd._top_saved_tensors_default_hooks
_set_grad_enabled = torch._C._set_grad_enabled


class _Named(type):
    """Gives a node the name of eager's, which a printed tensor shows."""

    _find_name: Callable[[], str]

    @property
    def __name__(cls) -> str:  # type: ignore[override]
        return cls._find_name()


def _eager_name(finder: NameFinder | None) -> str:
    if finder is None:
        return "CompiledBackward"
    with torch.inference_mode(False), torch.enable_grad(), torch.random.fork_rng([]):
        dtype, call = finder
        try:
            with torch.autocast("cpu", dtype, dtype is not None):
                result = call()
        except (RuntimeError, IndexError, ValueError):  # the op refuses zeros
            return "CompiledBackward"
    # Without a result, the op wrote through a view.
    return "CopySlices" if result is None else type(result.grad_fn).__name__


class _Node(BackwardCFunction):
    _is_captured = True
    run_backward: Callable[[object, torch.Tensor, tuple[torch.Tensor, ...]], Gradients | None]
    run_forward: Callable[[object, Gradients], tuple[torch.Tensor, Gradients]]
    forget_start: Callable[[object], None]

    state: object
    # For each input: itself if it is a leaf, else the number of the output that stands for it.
    histories: list[torch.Tensor | int | None]
    # What the backward loads, if eager would have saved nothing.
    kept: tuple[torch.Tensor, ...] | None

    def apply(self, gradient: torch.Tensor | None, *passed_on: torch.Tensor | None) -> Any:
        gradients: Gradients = [None] * len(self.histories)
        if gradient is not None:
            gradients = self._differentiate(gradient, len(passed_on))
        if self.kept is None and not _keeps_graph():
            self.forget_start(self.state)
        if any(each is not None for each in passed_on):
            self._add_passed_on(gradients, passed_on)
        return None, *gradients

    def _add_passed_on(self, gradients: Gradients, passed_on: Any) -> None:
        for position, history in enumerate(self.histories):
            if isinstance(history, int) and (extra := passed_on[history]) is not None:
                own = gradients[position]
                gradients[position] = extra if own is None else own + extra

    def _differentiate(self, gradient: torch.Tensor, carrier_count: int) -> Gradients:
        if not torch.is_grad_enabled():
            saved = self.saved_tensors if self.kept is None else self.kept
            if (gradients := self.run_backward(self.state, gradient, saved)) is not None:
                return gradients
        saved = self.saved_tensors
        carriers = saved[len(saved) - carrier_count :]
        histories = [carriers[each] if isinstance(each, int) else each for each in self.histories]
        result, inputs = self.run_forward(self.state, histories)
        wanted = [each for each in inputs if each is not None]
        found = iter(
            torch.autograd.grad(
                result, wanted, gradient, create_graph=torch.is_grad_enabled(), allow_unused=True
            )
        )
        return [None if each is None else next(found) for each in inputs]


def _forward(node: _Node, job: tuple[Any, ...], *inputs: torch.Tensor) -> Any:
    """Each input that is not a leaf gets an output that passes gradients on to it.

    A higher derivative reaches the input's history through that. Holding the input itself would
    keep its memory, and make a cycle if it were later changed in place.
    """
    node.state, result, saved, eager_saves = job
    node.histories = []
    carriers: list[torch.Tensor] = []
    for tensor in inputs:
        if tensor.is_leaf:
            node.histories.append(tensor if tensor.requires_grad else None)
        else:
            node.histories.append(len(carriers))
            carriers.append(
                torch.empty_strided(tensor.shape, (0,) * tensor.ndim, dtype=tensor.dtype)
            )
    node.kept = None if eager_saves else tuple(saved)
    node.save_for_backward(*(saved if eager_saves else ()), *carriers)
    node.set_materialize_grads(False)
    return result, *carriers


def make_function(finder: NameFinder | None, *natives: Callable[..., Any]) -> Any:
    members: dict[str, Any] = {"forward": staticmethod(_forward)}
    metaclass: Any = type(torch.autograd.Function)
    function = metaclass("Compiled", (torch.autograd.Function,), members)
    names = ("run_backward", "run_forward", "forget_start")
    members = {name: staticmethod(native) for name, native in zip(names, natives, strict=True)}
    members["_find_name"] = staticmethod(functools.cache(lambda: _eager_name(finder)))
    members["_forward_cls"] = function
    function._backward_cls = _Named("CompiledBackward", (_Node,), members)
    return super(torch.autograd.Function, function).apply


def attach(
    apply: Callable[..., Any],
    state: object,
    result: torch.Tensor,
    inputs: list[torch.Tensor],
    saved: list[torch.Tensor],
    eager_saves: bool,
) -> None:
    """Makes `result` the output of a new node, whatever the grad mode has become."""
    was_enabled = torch.is_grad_enabled()
    _set_grad_enabled(True)
    try:
        apply((state, result, saved, eager_saves), *inputs)
    finally:
        _set_grad_enabled(was_enabled)


def is_recomputing() -> bool:
    pack, _ = top_hooks(True)
    return "recomputation" in pack.__qualname__


def note_modes(is_random: bool) -> Modes:
    return (
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("cpu"),
        torch.get_autocast_dtype("cpu"),
        torch.get_rng_state() if is_random else None,
    )


def in_modes[T](modes: Modes, work: Callable[[], T]) -> T:
    grad_enabled, casts, dtype, generator_state = modes
    with (
        torch.set_grad_enabled(grad_enabled),
        torch.autocast("cpu", dtype, casts),
        torch.random.fork_rng([], generator_state is not None),
    ):
        if generator_state is not None:
            torch.set_rng_state(generator_state)
        return work()


class _Graft(torch.autograd.Function):
    @staticmethod
    def forward(node: Any, boxed: list[torch.Tensor], history: torch.Tensor) -> torch.Tensor:
        return boxed[0].detach()

    @staticmethod
    def backward(node: Any, *gradients: torch.Tensor) -> Any:
        return None, gradients[0]


def graft(value: torch.Tensor, history: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The elements of `value` with the given history, and a copy that may be changed."""
    with torch.enable_grad():
        grafted = _Graft.apply([value], history)
        return grafted, grafted.clone()
