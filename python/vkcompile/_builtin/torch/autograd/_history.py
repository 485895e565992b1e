"""Autograd's graph: its nodes, and how ops, views and writes add to it.

The derivatives themselves are programs, which the native `Step.pullback` makes.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import state
from torch._data import snapshot
from torch._subset import unsupported
from torch.utils import hooks

from vkcompile._engine import builtin as core

# A node and the number of one of its outputs, or NO_EDGE.
type Edge = tuple[Any, int]
# None stands for zeros.
type Gradients = Sequence[Any]
type Hooks = dict[int, Callable[..., Any]]

# As ViewKind in python/builtin/tensor.h.
PLAIN, MADE_WITHOUT_GRAD, ONE_OF_SEVERAL = range(3)
NO_EDGE: Edge = (None, 0)


class Node:
    """Turns the gradients of an op's outputs into those of its inputs."""

    next_functions: tuple[Edge, ...] = ()

    if sys.platform == "emscripten":
        _dying: list[dict[str, object]] = []

        def __del__(self) -> None:
            """Frees a chain in a loop, since recursion would overflow a browser's stack."""
            dying = self._dying
            dying.append(vars(self).copy())
            vars(self).clear()
            if len(dying) == 1:
                for attributes in dying:
                    attributes.clear()
                dying.clear()

    def _connect(self, edges: Sequence[Edge]) -> None:
        self.next_functions = tuple(edges)
        self._number = state.next_node_number
        state.next_node_number += 1
        # The shape and dtype of each output.
        self._layouts: list[tuple[torch.Size, torch.dtype] | None] = []
        # These two are by output.
        self._hooks: dict[int, Hooks] = {}
        self._retained: dict[int, weakref.ref[Tensor]] = {}

    def _add_output(self, tensor: Tensor) -> None:
        retains = tensor._node is not None and retains_grad(tensor)
        if retains:
            del tensor._node._retained[tensor._output_number]
            self._retained[len(self._layouts)] = weakref.ref(tensor)
        tensor._node, tensor._output_number = self, len(self._layouts)
        tensor._node_version = core.version(tensor)
        self._layouts.append((tensor.shape, tensor.dtype))

    def _pull_back(self, gradients: Gradients) -> Gradients:
        """One for each of `next_functions`."""
        raise NotImplementedError

    def _release(self) -> None:
        """Frees what was saved."""

    def _sequence_nr(self) -> int:
        return self._number

    def name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"


class LeafRecord:
    """What a leaf keeps. Its node lives only as long as some graph has it."""

    def __init__(self) -> None:
        self.node: Callable[[], AccumulateGrad | None] = lambda: None
        self.hooks: Hooks = {}
        self.later_hooks: Hooks = {}


def _record_of(leaf: Tensor) -> LeafRecord:
    if leaf._accumulator is None:
        leaf._accumulator = LeafRecord()
    return leaf._accumulator


def accumulate(tensor: Tensor, gradient: Tensor, in_place: bool) -> None:
    total = tensor._gradient
    if total is None:
        is_ready = gradient.stride() == tensor.stride() and not core.grad_enabled()
        if is_ready and gradient.is_contiguous():
            tensor._gradient = snapshot(gradient)
        else:
            tensor._gradient = torch.empty_like(tensor).copy_(gradient)
    elif in_place and not core.grad_enabled():
        total.add_(gradient)
    else:
        tensor._gradient = total + gradient


class AccumulateGrad(Node):
    _is_captured = True

    def __init__(self, variable: Tensor) -> None:
        self.variable = variable
        # It runs as soon as it can.
        self._number = 2**64 - 1
        self._layouts = [(variable.shape, variable.dtype)]
        self._hooks, self._retained = {0: _record_of(variable).hooks}, {}

    def _pull_back(self, gradients: Gradients) -> Gradients:
        if gradients[0] is not None and self.variable._wants_gradient:
            accumulate(self.variable, gradients[0], in_place=True)
            for hook in list(_record_of(self.variable).later_hooks.values()):
                hook(self.variable)
        return ()


def node_of(tensor: Tensor) -> Node | None:
    """A write to a view's base gives the view a new history, when that is next asked for."""
    base = tensor._viewed
    if base is None or tensor._node_version == core.version(tensor) or tensor._wants_gradient:
        return tensor._node
    if core.requires_grad(base):
        if tensor._view_kind != PLAIN:
            raise RuntimeError(f"the base of {_VIEWS[tensor._view_kind]} was modified inplace")
        AsStridedBackward0([edge_of(base)], base, tensor)._add_output(tensor)
    return tensor._node


def edge_of(tensor: Tensor) -> Edge:
    if (node := node_of(tensor)) is not None:
        return node, tensor._output_number
    if not tensor._wants_gradient:
        return NO_EDGE
    record = _record_of(tensor)
    node = record.node()
    # Assigning `.data` may have changed the layout.
    if node is None or node._layouts[0] != (tensor.shape, tensor.dtype):
        node = AccumulateGrad(tensor)
        record.node = weakref.ref(node)
    return node, 0


def retains_grad(tensor: Tensor) -> bool:
    retained = tensor._node and tensor._node._retained.get(tensor._output_number)
    return retained is not None and retained() is tensor


class _ViewNode(Node):
    def __init__(self, edges: Sequence[Edge], base: Tensor, view: Tensor) -> None:
        self._connect(edges)
        self._base = base.shape, base.stride()
        self._view = view.shape, view.stride(), view.storage_offset() - base.storage_offset()

    def _positions(self) -> Tensor:
        """For each of the view's elements, its place in the flattened base."""
        shape, strides = self._base
        places = torch.empty_strided(shape, strides, dtype=torch.int64)
        return places.copy_(torch.arange(shape.numel()).view(shape)).as_strided(*self._view)


class AsStridedBackward0(_ViewNode):
    def _pull_back(self, gradients: Gradients) -> Gradients:
        shape = self._base[0]
        flat = gradients[0].new_zeros(shape.numel())
        return [flat.index_add(0, self._positions().flatten(), gradients[0].flatten()).view(shape)]


class CopySlices(_ViewNode):
    """The base after a write to a view. Its inputs are the base before, and the view after."""

    def _pull_back(self, gradients: Gradients) -> Gradients:
        flat, positions = gradients[0].flatten(), self._positions().flatten()
        rest = flat.index_fill(0, positions, 0).view(self._base[0])
        return rest, flat.index_select(0, positions).view(self._view[0])


def make_view(view: Tensor, source: Tensor) -> None:
    """For a view that no op of the table has made."""
    is_base = source._viewed is None or source._wants_gradient
    view._viewed, view._node_version = source if is_base else source._viewed, core.version(view)
    view._view_kind = PLAIN if is_base else source._view_kind
    if not core.grad_enabled():
        view._view_kind = MADE_WITHOUT_GRAD
    elif core.requires_grad(source):
        AsStridedBackward0([edge_of(view._viewed)], view._viewed, view)._add_output(view)


_VIEWS = {
    MADE_WITHOUT_GRAD: "a view that was made without gradients",
    ONE_OF_SEVERAL: "one of multiple views from an op, or a view from a custom Function,",
}


def check_write(tensor: Tensor) -> None:
    base = tensor._viewed
    if base is not None and tensor._view_kind != PLAIN and not tensor._wants_gradient:
        raise RuntimeError(f"{_VIEWS[tensor._view_kind]} is being modified inplace")
    if tensor._wants_gradient or (base is not None and base._wants_gradient):
        whose = "a leaf" if tensor._wants_gradient else "a view of a leaf"
        raise RuntimeError(
            f"{whose} Variable that requires grad is being used in an in-place operation"
        )


def note_write(tensor: Tensor, base_before: Edge) -> None:
    """Passes a view's new history on to its base."""
    if (base := tensor._viewed) is not None:
        CopySlices([base_before, edge_of(tensor)], base, tensor)._add_output(base)


class Saved:
    """A tensor as it was when an op ran. It does not keep the op's own node alive."""

    def __init__(self, data: Tensor, edge: Edge | int) -> None:
        """An integer stands for an edge to that output of the node which holds this."""
        self._data, self._edge, self._version = data, edge, core.version(data)

    def unpack(self, owner: Node) -> Tensor:
        data = self._data
        if core.version(data) != self._version:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an"
                f" inplace operation: {owner.name()} saved a {data.dtype} tensor of shape"
                f" {list(data.shape)} at version {self._version}, now {core.version(data)}"
            )
        node, number = (owner, self._edge) if isinstance(self._edge, int) else self._edge
        if node is not None:
            data = core.alias(Tensor, data)
            data._node, data._output_number = node, number
        return data


def unpack_all(saved: Sequence[Saved | None] | None, owner: Node) -> list[Any]:
    if saved is None:
        raise RuntimeError(
            "Trying to backward through the graph a second time, whose saved tensors are freed;"
            " pass retain_graph=True the first time"
        )
    return [each and each.unpack(owner) for each in saved]


def _with_strides(tensor: Tensor, strides: tuple[int, ...]) -> Tensor:
    """A copy on the same device. The strides must be dense."""
    blank = tensor.new_empty(tensor.numel())
    return core.restride(blank, tensor.dtype._number, tensor.shape, strides, 0).copy_(tensor)


class _OpNode(Node):
    # The step that ran, its output, and the inputs that get gradients.
    _site: tuple[Any, int, list[int]]
    _saved: list[Saved] | None
    # Otherwise PyTorch's node holds nothing, and can run twice.
    _frees: bool

    def _pull_back(self, gradients: Gradients) -> Gradients:
        step, output, wanted = self._site
        pullback = step.pullback(output, wanted)
        if pullback is None:
            raise unsupported(f"the derivative {self.name()}")
        gradient, strides = gradients[0], pullback.first_strides()
        if gradient.stride() != strides:
            gradient = _with_strides(gradient, strides)
        inputs = [gradient, *unpack_all(self._saved, self)]
        varying = [i for i, each in enumerate(inputs) if core.requires_grad(each)]
        if not (varying and core.grad_enabled()):
            return pullback.run(inputs)
        tracked = [(number, varying, -1) for number in range(len(wanted))]
        return run_tracked(self.name(), pullback, inputs, tracked, range(1, len(inputs)))

    def _release(self) -> None:
        if self._frees:
            self._saved = None


# Where PyTorch's name for a node is not that of the op.
_NODE_NAMES = {
    "radd": "add",
    "iadd": "add",
    "isub": "sub",
    "rmul": "mul",
    "imul": "mul",
    "truediv": "div",
    "itruediv": "div",
    "matmul": "mm",
    "linear": "addmm",
    "reshape": "view",
    "flatten": "view",
    "getitem": "select",
    "T": "permute",
    **dict.fromkeys(["cross_entropy_loss", "nll_loss_nd"], "nll_loss"),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], "convolution"),
    **dict.fromkeys(["to", "float", "double", "half", "bfloat16"], "to_copy"),
}


@functools.cache
def _node_type(op: str) -> type[_OpNode]:
    words = _NODE_NAMES.get(op.strip("_"), op).split("_")
    name = "".join(word[:1].upper() + word[1:] for word in words)
    return type(f"{name}Backward0", (_OpNode,), {})


def run_tracked(name: str, step: Any, inputs: list[Tensor], tracked: Any, kept: Any) -> Any:
    """Runs a step, and gives each tracked output a node. See `Helpers` in builtin/eager.h."""
    edges = [edge_of(each) for each in inputs]
    saved: dict[int, Saved] = {}
    plans = []
    for output, wanted, written in tracked:
        base_before = NO_EDGE
        if written >= 0:
            check_write(inputs[written])
            if inputs[written]._viewed is not None:
                base_before = edge_of(inputs[written]._viewed)
        sources = step.sources(output, wanted)
        for source in sources:
            if source >= 0 and source not in saved:
                # A program may change what PyTorch would not have kept.
                given = inputs[source]
                held = core.alias(Tensor, given) if source in kept else snapshot(given)
                saved[source] = Saved(held, edges[source])
        plans.append((sources, base_before))

    if (outputs := step.run(inputs)) is None:
        return None
    for (output, wanted, written), (sources, base_before) in zip(tracked, plans, strict=True):
        node = _node_type(name)()
        node._connect([edges[each] for each in wanted])
        node._site, node._frees = (step, output, wanted), bool(sources)
        node._saved = [
            saved[each]
            if each >= 0
            else Saved(core.alias(Tensor, outputs[~each]), 0 if ~each == output else NO_EDGE)
            for each in sources
        ]
        node._add_output(outputs[output])
        if written >= 0:
            note_write(outputs[output], base_before)
    return outputs


def add_hook(tensor: Tensor, hook: Callable[..., Any]) -> hooks.RemovableHandle:
    if not tensor.requires_grad:
        raise RuntimeError("cannot register a hook on a tensor that doesn't require gradient")
    if (node := node_of(tensor)) is None:
        return hooks.add_hook(_record_of(tensor).hooks, hook)
    return hooks.add_hook(node._hooks.setdefault(tensor._output_number, {}), hook)


def add_accumulation_hook(tensor: Tensor, hook: Callable[..., Any]) -> hooks.RemovableHandle:
    if not tensor._wants_gradient:
        raise RuntimeError(
            "only a leaf that requires gradient can have a post accumulate grad hook"
        )
    return hooks.add_hook(_record_of(tensor).later_hooks, hook)
