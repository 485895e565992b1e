"""One backward pass: runs the nodes, latest first, each once all its gradients have come."""

import collections
import heapq
import itertools
from collections.abc import Sequence

import torch
from torch import Tensor
from torch._C import state
from torch.autograd._history import AccumulateGrad, Edge, Gradients, Node, accumulate


def _fitted(gradient: Tensor, edge: Edge, giver: str) -> Tensor:
    shape, dtype = edge[0]._layouts[edge[1]]
    if not isinstance(gradient, Tensor):
        raise TypeError(f"{giver} gave a {type(gradient).__name__} as a gradient")
    if gradient.shape != shape:
        try:
            gradient = gradient.sum_to_size(shape)
        except RuntimeError:
            raise RuntimeError(
                f"{giver} returned an invalid gradient: its shape is {list(gradient.shape)}, and"
                f" the tensor's is {list(shape)}"
            ) from None
    return gradient if gradient.dtype is dtype else gradient.to(dtype)


class Pass:
    def __init__(self, roots: Sequence[Edge], targets: Sequence[Edge] | None, stores: bool) -> None:
        """With no targets, it goes to every leaf. `stores` says whether to add to `.grad`."""
        self._roots, self._stores = roots, stores
        self._targets = {node for node, _ in targets or ()}
        self._users: dict[Node, list[Node]] = {node: [] for node, _ in roots}
        pending = list(self._users)
        while pending:
            user = pending.pop()
            for node, _ in user.next_functions:
                if node is not None:
                    if node not in self._users:
                        pending.append(node)
                    self._users.setdefault(node, []).append(user)
        self._running = set(self._users) if targets is None else self._above_targets()
        self._waiting = {node: len(users) for node, users in self._users.items()}
        self._gradients: dict[Node, dict[int, Tensor]] = collections.defaultdict(dict)
        self.found: dict[Edge, Tensor | None] = {}

    def _above_targets(self) -> set[Node]:
        above: set[Node] = set()
        pending = [node for node in self._targets if node in self._users]
        while pending:
            fresh = set(self._users[pending.pop()]) - above
            above |= fresh
            pending += fresh
        if self._stores:
            above |= {node for node in self._targets if isinstance(node, AccumulateGrad)}
        return above

    def _add(self, edge: Edge, gradient: Tensor, giver: str) -> None:
        totals, gradient = self._gradients[edge[0]], _fitted(gradient, edge, giver)
        totals[edge[1]] = totals[edge[1]] + gradient if edge[1] in totals else gradient

    def _collect(self, node: Node) -> Gradients:
        """The node's gradients, once the tensors' hooks have seen them."""
        totals = self._gradients.pop(node, {})
        for number, gradient in totals.items():
            for hook in list(node._hooks.get(number, {}).values()):
                if (changed := hook(gradient)) is not None:
                    if (changed.shape, changed.dtype) != (gradient.shape, gradient.dtype):
                        raise RuntimeError("a hook has changed the size or type of a gradient")
                    gradient = totals[number] = changed
            if number in node._retained and (tensor := node._retained[number]()) is not None:
                accumulate(tensor, gradient, in_place=False)
            if node in self._targets:
                self.found[node, number] = gradient
        return [totals.get(number) for number in range(len(node._layouts))]

    def _visit(self, node: Node) -> list[Node]:
        """Gives the nodes that have become ready."""
        gradients = self._collect(node)
        if node not in self._running:
            return []
        results: Gradients = [None] * len(node.next_functions)
        if any(each is not None for each in gradients) or hasattr(node, "_forward_cls"):
            results = node._pull_back(gradients)
        if not state.keeps_graph:
            node._release()
        ready = []
        for edge, result in zip(node.next_functions, results, strict=True):
            if edge[0] in self._running or edge[0] in self._targets:
                if result is not None:
                    self._add(edge, result, type(node).__qualname__)
                self._waiting[edge[0]] -= 1
                if self._waiting[edge[0]] == 0:
                    ready.append(edge[0])
        return ready

    def run(self, gradients: Gradients, keeps_graph: bool, creates_graph: bool) -> None:
        before, state.keeps_graph = state.keeps_graph, keeps_graph
        try:
            with torch.set_grad_enabled(creates_graph), torch.autocast("cpu", enabled=False):
                for edge, gradient in zip(self._roots, gradients, strict=True):
                    self._add(edge, gradient, "the caller")
                queue: list[tuple[int, int, Node]] = []
                ticket = itertools.count()
                ready = [node for node, count in self._waiting.items() if count == 0]
                while ready or queue:
                    for node in ready:
                        heapq.heappush(queue, (-node._number, next(ticket), node))
                    ready = self._visit(heapq.heappop(queue)[2])
        finally:
            state.keeps_graph = before
