"""`cond` and `while_loop` do what `if` and `while` do, in one graph."""

import collections
import dataclasses
import sys
import types

import functorch.experimental.control_flow
import pytest
import torch
import vkcompile
from oracle import observed, ramp, report
from torch import nn

BACKENDS = ["vulkan", "cpu", "eager"]


def plain_cond(pred, true_fn, false_fn, operands=()):
    return true_fn(*operands) if pred else false_fn(*operands)


def plain_while(test, body, carried):
    while test(*carried):
        carried = body(*carried)
    return tuple(carried)


PLAIN = types.SimpleNamespace(cond=plain_cond, while_loop=plain_while)
INPUTS = [ramp() + 1, ramp() - 1, ramp() * 3 + 0.5]


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


def check(fn, backend, inputs=INPUTS, graphs=1, flow=vkcompile, **options):
    compiled = vkcompile.compile(fn, backend=backend, fullgraph=True, **options)
    for x in inputs:
        assert observed(compiled(flow, x)) == observed(fn(PLAIN, x))
    assert report()["uncompiled"] == []
    assert len(report()["graphs"]) == graphs


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass(frozen=True)
class Record:
    value: torch.Tensor
    tag: str = "tag"


@dataclasses.dataclass(slots=True)
class Slotted:
    value: torch.Tensor


WEIGHT, LAYER = ramp(4, 4), nn.Linear(4, 4).requires_grad_(False)


def simple(flow, x):
    return flow.cond(x.sum() > 0, torch.sin, lambda t: t.cos() * 2, (x,)) + 1


def captures(flow, x):
    y = x.exp()
    return flow.cond(x.sum() > 0, lambda: y @ WEIGHT, lambda: LAYER(y) + x)


def module_as_branch(flow, x):
    return flow.cond(x[:1].relu(), LAYER, torch.neg, [x])


def nested(flow, x):
    def inner(t):
        return flow.cond(t.max() > 3, lambda: t * x, lambda: t - x)

    return flow.cond(x.sum() > 0, inner, lambda t: inner(-t).tanh(), (x + 0.25,))


def containers(flow, x):
    def build(t):
        named = collections.OrderedDict(b=t + 2, a=None)
        return {"pair": Pair(t, t + 1), "list": [t * 2, "text", named], "max": t.max(0)}

    return flow.cond(x.sum() > 0, build, lambda t: build(t.sin()), (x,))


def records(flow, x):
    def build(t):
        return Record(t), Slotted(t + 1), types.SimpleNamespace(value=t * 2)

    first, second, third = flow.cond(x.sum() > 0, build, lambda t: build(-t), (x,))
    return type(first), first.tag, first.value, second.value, third.value


class Node:
    def __init__(self, value):
        self.value = value


torch.utils._pytree.register_pytree_node(Node, lambda n: ([n.value], None), lambda v, _: Node(*v))


def custom_containers(flow, x):
    def build(t):
        return Node(t), collections.defaultdict(list, a=t + 1)

    node, table = flow.cond(x.sum() > 0, build, lambda t: build(-t), (x,))
    return node.value, table["b"], table


def tree_operands(flow, x):
    def double(state, scale, nothing):
        return {name: t * scale for name, t in state.items()}

    return flow.cond(x.sum() > 0, double, lambda s, *_: s, ({"a": x, "b": x + 1}, 2, None))


def numbers(flow, x):
    count, flag, same = flow.cond(x.sum() > 0, lambda: (1, True, 0.5), lambda: (7, False, 0.5))
    return x * count + same, count, flag, same


def late_predicate(flow, x):
    return flow.cond(x.sum().item() > 0, torch.sin, torch.cos, (x,))


def own_objects(flow, x):
    def branch(t):
        parts, names = [], "a b".split()
        names.append(t)
        for scale in (step for step in range(3)):
            parts.append(t * scale)
        with torch.no_grad(), vkcompile.error_on_graph_break(False):
            return torch.stack(parts).add_(1).sum(0) * len(names)

    return flow.cond(x.sum() > 0, branch, torch.neg, (x,))


def sizes_differ(flow, x):
    return flow.cond(x.sum() > 0, lambda: x[:2] * 2, lambda: torch.cat([x, x]))


def nothing_returned(flow, x):
    return x + 1, flow.cond(x.sum() > 0, lambda: None, lambda: None)


def doubling(flow, x):
    return flow.while_loop(
        lambda n, t: t.abs().sum() < 40, lambda n, t: (n + 1, t * 2), (torch.tensor(0), x)
    )


def no_turns(flow, x):
    return flow.while_loop(lambda t: t.sum() > 99, lambda t: [t - 1], [x])


def counted(flow, x):
    return flow.while_loop(
        lambda i, t, _: 2 * i < len(t), lambda i, t, tag: (i + 1, t + i, tag), (0, x, None)
    )


def indexed(flow, x):
    def body(i, out):
        out = out.clone()
        out[i] = x[i] + out[i - 1]
        return i + 1, out

    return flow.while_loop(lambda i, _: i < len(x), body, (1, x))


def tree_carry(flow, x):
    def body(state, total):
        return {"a": state["b"], "b": state["a"] + state["b"].abs()}, total + 0.5

    return flow.while_loop(lambda s, _: s["b"].sum() < 50, body, ({"a": x.abs(), "b": x}, 0.0))


def loops_and_branches(flow, x):
    def collatz(n, t):
        after = flow.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1)
        return after, flow.while_loop(lambda u: u.max() > 2, lambda u: (u / 2,), (t + 1,))[0]

    start = (x.abs().sum() * 2).long()
    return flow.cond(
        x.sum() > 0,
        lambda: flow.while_loop(lambda n, t: n > 1, collatz, (start, x)),
        lambda: (start, x),
    )


PROGRAMS = [
    *(simple, captures, module_as_branch, nested, containers, records, tree_operands, numbers),
    *(custom_containers, late_predicate, own_objects, sizes_differ, nothing_returned),
    *(doubling, no_turns, counted, indexed, tree_carry, loops_and_branches),
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("program", PROGRAMS)
def test_is_one_graph(program, backend):
    check(program, backend)


@pytest.mark.parametrize("program", PROGRAMS)
def test_outside_compiled_code(program):
    for x in INPUTS:
        assert observed(program(vkcompile, x)) == observed(program(PLAIN, x))


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_symbolic_sizes(program):
    check(program, "cpu", dynamic=True)


@pytest.mark.parametrize(
    "cond",
    [
        lambda *args: torch.cond(*args),
        lambda *args: torch._higher_order_ops.cond(*args),
        lambda *args: torch.ops.higher_order.cond(*args),
        functorch.experimental.control_flow.cond,
    ],
)
def test_pytorchs_names_for_cond(cond):
    check(simple, "cpu", flow=types.SimpleNamespace(cond=cond))


@pytest.mark.parametrize(
    "loop", [torch.while_loop, lambda *args: torch.ops.higher_order.while_loop(*args, ())]
)
def test_pytorchs_names_for_while_loop(loop):
    check(doubling, "cpu", flow=types.SimpleNamespace(while_loop=loop))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_of_either_size_can_be_used(backend):
    check(lambda flow, x: sizes_differ(flow, x).cumsum(0)[-1], backend, graphs=3)


@pytest.mark.parametrize("backend", BACKENDS)
def test_comparing_symbolic_sizes_traces_both_branches(backend):
    def fn(flow, x):
        return flow.cond(x.shape[0] * 2 > 8, torch.sin, torch.cos, (x,))

    check(fn, backend, [ramp(length) for length in (3, 9, 4, 5)], dynamic=True)


def test_a_branch_may_need_the_size_that_its_predicate_tests():
    def fn(flow, x):
        return flow.cond(len(x) / 2 > 2.2, lambda: x[4], lambda: x[0])

    check(fn, "cpu", [ramp(length) for length in (3, 9, 4, 5)], graphs=2, dynamic=True)


def test_a_python_bool_is_a_plain_if():
    log = []

    def fn(flag, x):
        return vkcompile.cond(flag, lambda: log.append("yes") or (x, x), lambda: x + 1)

    for run in (fn, vkcompile.compile(fn, backend="cpu", fullgraph=True)):
        assert observed([run(True, ramp()), run(0, ramp())]) == observed(
            [(ramp(), ramp()), ramp() + 1]
        )
    assert log == ["yes", "yes"]


ERROR = KeyError("made outside")


def raise_error(x):
    raise ERROR


def assert_small(x):
    assert x.max() < 1, "too large"
    return x


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "faulty, kind",
    [
        (lambda x: x[9], IndexError),
        (lambda x: x[x.long() + 9], IndexError),
        (lambda x: x @ torch.ones(5), RuntimeError),
        (lambda x: x * (1 // 0), ZeroDivisionError),
        (lambda x: x.missing, AttributeError),
        (raise_error, KeyError),
        (assert_small, AssertionError),
    ],
)
def test_a_branch_raises_only_when_taken(faulty, kind, backend):
    log = []

    def fn(x):
        log.append("before")
        y = torch.cond(
            x.sum() > 0, lambda t: torch.cond(t[0] >= 0, faulty, torch.sin, (t,)), torch.neg, (x,)
        )
        log.append("after")
        return vkcompile.while_loop(lambda t: t.sum() > 99, lambda t: (faulty(t),), (y,))[0]

    compiled = vkcompile.compile(fn, backend=backend, fullgraph=True)
    if faulty is not assert_small:
        assert observed(compiled(ramp() - 1)) == observed(1 - ramp())
        assert report()["uncompiled"] == []
    log.clear()
    with pytest.raises(kind) as caught:
        compiled(ramp() + 1)
    assert type(caught.value) is kind and "from user code" not in str(caught.value)
    assert log == ["before"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_late_turn_may_raise_and_be_handled(backend):
    def fn(flow, x):
        def body(i, total):
            return i + 1, total + x[i]

        try:
            return flow.while_loop(lambda i, t: t < 3, body, (torch.tensor(0), x[0] * 0))
        except IndexError as error:
            return str(error)

    compiled = vkcompile.compile(fn, backend=backend, fullgraph=True)
    for x in INPUTS:
        assert observed(compiled(torch, x)) == observed(fn(PLAIN, x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_taken_branch_draws_random_numbers(backend):
    def fn(flow, x):
        return flow.cond(x.sum() > 0, lambda: torch.rand(9)[:4], lambda: x) + torch.rand(4)

    compiled = vkcompile.compile(fn, backend=backend, fullgraph=True)
    for x in INPUTS:
        torch.manual_seed(0)
        got = compiled(vkcompile, x)
        torch.manual_seed(0)
        assert observed(got) == observed(fn(PLAIN, x))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_that_is_an_operand_still_aliases_it(backend):
    def fn(flow, x):
        y = x + 1
        chosen = flow.cond(x.sum() > 0, lambda: y, lambda: y * 2)
        (last,) = flow.while_loop(lambda t: t.sum() < 0, lambda t: (t + 1,), (x,))
        return chosen is y, last is x, chosen.mul_(10), y

    compiled = vkcompile.compile(fn, backend=backend, fullgraph=True)
    for x in INPUTS:
        assert observed(compiled(vkcompile, x)) == observed(fn(PLAIN, x))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("program", [simple, nested, doubling, loops_and_branches])
def test_gradients(program, backend):
    def gradient(run, flow, x):
        x = x.clone().requires_grad_()
        result = run(flow, x)
        return torch.autograd.grad((result[-1] if type(result) is tuple else result).sum(), x)

    compiled = vkcompile.compile(program, backend=backend, fullgraph=True)
    for x in INPUTS:
        assert observed(gradient(compiled, vkcompile, x)) == observed(gradient(program, PLAIN, x))


def test_a_warm_cond_calls_no_python():
    compiled = vkcompile.compile(lambda x: nested(vkcompile, x), backend="vulkan")
    compiled(ramp())
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        compiled(INPUTS[0]), compiled(INPUTS[1])
    finally:
        sys.setprofile(None)
    assert calls == []


def test_fresh_lambdas_and_many_call_sites_are_no_recompiles():
    x = ramp() + 1
    for scale in range(40):
        got = vkcompile.cond(x.sum() > 0, lambda: x * (scale / 2), lambda: -x)  # noqa: B023
        assert observed(got) == observed(x * (scale / 2))
    assert len(report()["graphs"]) == 1
    for power in range(40):
        got = eval(f"vkcompile.cond(x.sum() > 0, lambda t: t ** {power}, torch.neg, (x,))")
        assert observed(got) == observed(x**power)
    assert report()["recompiles"] == []
