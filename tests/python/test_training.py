"""Autograd's attributes, `backward`, custom functions and checkpoints inside compiled code."""

import collections
import gc
import threading
import warnings
import weakref

import pytest
import torch
import vkcompile
from oracle import observed, ramp, reasons, report
from programs import outcome
from torch.utils.checkpoint import checkpoint
from vkcompile import _engine


def agree(program, backend="eager", **options):
    """Runs `program(x, w)` twice, compiled and not, and compares all that it may have changed."""

    def run(function):
        w, seen = torch.nn.Parameter(ramp(3) + 2), []
        for shift in (0.0, 1.0):
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                result = function(ramp(3) + shift, w)
            seen.append(observed([result, w, w.grad, [str(each.message) for each in caught]]))
        return seen

    vkcompile.reset()
    assert run(vkcompile.compile(program, backend=backend, **options)) == run(program)


def accumulate(x, w):
    before = w.grad is None
    (x * w).sum().backward()
    (w * w).backward(x)
    return before, w.grad * 1, x.grad


def replace_gradient(x, w):
    alias, old = [w][0], w.grad
    w.grad = x * 2
    alias.grad += 1
    torch.autograd.backward([(x * w).sum()])
    return old, w.grad is alias.grad


def clear_gradient(x, w):
    w.sum().backward()
    kept = w.grad
    w.grad = None
    return kept, w.grad


def descend_through_data(x, w):
    w.data -= x * 0.5
    w.data *= 2
    return w * 1


def bad_gradients(x, w):
    return [outcome(setattr, w, "grad", grad) for grad in (x.double(), x[:2], w, 1.0)]


def history(x, w):
    y, z = x * w, x + 1
    facts = [(t.is_leaf, t.grad_fn is None, t.retains_grad) for t in (x, w, z, y)]
    x.add_(w)
    return facts, x.is_leaf, x.grad_fn is None, w.detach().is_leaf


def a_leaf_view_of_a_written_base(x, w):
    view = x[:2].requires_grad_()
    before = view.is_leaf
    x.add_(w)
    return before, view.is_leaf


def new_leaves(x, w):
    y = (x + 1).requires_grad_()
    x.requires_grad = True
    hidden = x * y * w.requires_grad_(True)
    hidden.retain_grad()
    hidden.sum().backward()
    return x.grad, y.grad, hidden.grad, outcome(hidden.requires_grad_, False), hidden.detach_()


def second_order(x, w):
    (slope,) = torch.autograd.grad((w**3 * x).sum(), w, create_graph=True)
    return slope, torch.autograd.grad(outputs=slope.sum(), inputs=[w])


def backward_twice(x, w):
    loss = (w * w).sum()
    loss.backward()
    return outcome(loss.backward), outcome(x.sum().backward), outcome((x * w).backward)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, factor):
        ctx.save_for_backward(x, w)
        ctx.factor = factor
        signs = x.sign()
        ctx.mark_non_differentiable(signs)
        return x * w, signs, ctx.needs_input_grad

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad, *_):
        x, w = ctx.saved_tensors
        return grad * w, grad * x * ctx.factor, None


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(x, strength=2.0):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.strength = inputs[1]

    @staticmethod
    def backward(ctx, grad):
        return -ctx.strength * grad, None


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad * 2


def custom_functions(x, w):
    y, signs, needs = Scale.apply(x, w, 3.0)
    z = Double.apply(Reverse.apply(y) + Reverse.apply(w, strength=5.0))
    z.sum().backward()
    return (
        z,
        signs,
        needs,
        z.grad_fn.__class__.__name__,
        isinstance(z.grad_fn, Double._backward_cls),
    )


def custom_functions_with_no_gradient(x, w):
    with torch.no_grad():
        quiet = Scale.apply(x, w, 3.0), Reverse.apply(w, 1.0)
    return quiet, Reverse.apply(x, 1.0) is x, Reverse.apply(x), Double.apply(x) is x, x


Outputs = collections.namedtuple("Outputs", ["first", "second"])


class Odd(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, others, saved):
        ctx.save_for_backward(saved)
        return Outputs(x[:2], others[0]) if others else [x]


class Saves(torch.autograd.Function):
    forward = staticmethod(lambda x: x)
    setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_forward(output))


def odd_custom_functions(x, w):
    with torch.no_grad():
        results = Odd.apply(w, [x], None), Odd.apply(x, [], x)[0] is x
    return results, Odd.apply(x, [], "no tensor")


def checkpoints(x, w):
    calls = []

    def block(y, shift=0.0):
        calls.append(torch.is_grad_enabled())
        return torch.nn.functional.dropout(y.sin() * w + shift, 0.5)

    torch.manual_seed(1)
    checkpoint(block, x * w, use_reentrant=True).sum().backward()
    with torch.no_grad():
        return checkpoint(block, x, shift=1.0, use_reentrant=False, early_stop=True), calls


LOCK = threading.Lock()


def checkpoints_that_are_not_reentrant(x, w, early_stop=False):
    calls = []

    def block(y, shift):
        calls.append("start")
        y = (y * w).sin()
        if len(calls) == 1:
            with LOCK:  # cuts the graphs of the first pass only
                pass
        y = torch.nn.functional.dropout((y * w + shift).cos(), 0.5) + 1
        calls.append("end")
        return y

    torch.manual_seed(1)
    loss = checkpoint(block, x, shift=1.0, use_reentrant=False, early_stop=early_stop).sum()
    return torch.autograd.grad(loss, w), calls


def checkpoints_that_stop_early(x, w):
    return checkpoints_that_are_not_reentrant(x, w, early_stop=True)


def grouping(x, w):
    lists = [[x, x.double(), w], [], [None, x.double(), x]]
    groups = torch.utils._foreach_utils._group_tensors_by_device_and_dtype(lists, True)
    return groups[x.device, torch.float32], groups[x.device, torch.float64], len(groups)


PROGRAMS = [
    accumulate,
    replace_gradient,
    clear_gradient,
    descend_through_data,
    bad_gradients,
    history,
    a_leaf_view_of_a_written_base,
    new_leaves,
    second_order,
    backward_twice,
    custom_functions,
    custom_functions_with_no_gradient,
    odd_custom_functions,
    checkpoints,
    checkpoints_that_are_not_reentrant,
    checkpoints_that_stop_early,
    grouping,
]


@pytest.mark.parametrize("backend", ["eager", "vulkan"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_matches_eager_with_no_break(program, backend):
    agree(program, backend)
    assert [reason for reason in reasons() if "manual_seed" not in reason] == []


@pytest.mark.parametrize("interval", [1, 5, 23])
@pytest.mark.parametrize("program", PROGRAMS)
def test_matches_eager_wherever_a_break_falls(program, interval):
    _engine.set_stress_interval(interval)
    try:
        agree(program)
    finally:
        _engine.set_stress_interval(-1)


def test_the_gradient_of_an_inner_tensor_still_warns():
    agree(lambda x, w: (x * w).grad)


def test_saving_an_input_that_is_returned_is_still_an_error():
    agree(lambda x, w: outcome(Saves.apply, x))


def test_other_data_is_really_assigned():
    def exchange(x, w):
        w.data, x.data = x.data, w.data[:2]
        return x, w * 1

    agree(lambda x, w: exchange(x, w.detach()))


def test_two_arguments_may_become_one_tensor():
    def swap(a, b):
        a.grad = torch.ones(3)
        return b.grad is None

    compiled = vkcompile.compile(swap, backend="eager")
    a, b = (torch.zeros(3, requires_grad=True) for _ in range(2))
    assert compiled(a, b)
    assert not compiled(b, b)


def test_backward_through_uncompiled_code_is_a_break():
    vkcompile.reset()
    w = torch.ones(3, requires_grad=True)
    finish = vkcompile.compile(lambda y: y.sum().backward(), backend="eager")
    finish(w)
    assert reasons() == []
    finish(w.exp())
    assert len(reasons()) == 1
    assert torch.allclose(w.grad, 1 + w.exp())


def test_a_custom_function_runs_in_graphs():
    agree(lambda x, w: Scale.apply(x, w, 3.0)[0].sum().backward(), fullgraph=True)
    lines = {line["line"] for graph in report()["graphs"] for line in graph["lines"]}
    for method in (Scale.forward, Scale.backward.__wrapped__):
        assert max(line for *_, line in method.__code__.co_lines() if line) in lines


def test_custom_functions_made_for_one_call_are_freed():
    def make():
        class Local(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: x * 2)

        return Local

    apply = vkcompile.compile(lambda kind, x: kind.apply(x), backend="eager")
    kinds = weakref.WeakSet()
    for _ in range(30):
        kinds.add(kind := make())
        apply(kind, torch.ones(1, requires_grad=True))
    vkcompile.reset()
    gc.collect()
    assert list(kinds) == [kind]


def test_a_custom_function_keeps_its_forward_derivative():
    class Triple(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: x + 1)
        jvp = staticmethod(lambda ctx, tangent: tangent * 3)

    compiled = vkcompile.compile(lambda x: Triple.apply(x), backend="eager")
    compiled(ramp(3))
    with torch.autograd.forward_ad.dual_level():
        dual = compiled(torch.autograd.forward_ad.make_dual(ramp(3), torch.ones(3)))
        assert torch.autograd.forward_ad.unpack_dual(dual).tangent.tolist() == [3, 3, 3]


def test_a_profiler_range_holds_its_work():
    def work(x):
        y = x.cos()
        with torch.profiler.record_function("named"):
            y = y.sin()
        return y.exp()

    vkcompile.reset()
    compiled = vkcompile.compile(work, backend="eager", fullgraph=True)
    compiled(ramp(3))
    assert len(report()["graphs"]) == 1
    with torch.profiler.profile() as profile:
        compiled(ramp(3))
    [named] = [event for event in profile.events() if event.name == "named"]
    assert [child.name for child in named.cpu_children] == ["aten::sin"]


def test_a_function_mode_sees_each_attribute_once():
    class Log(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(function)
            return function(*args, **kwargs or {})

    def touch(w):
        w.grad = w.grad
        return w.is_leaf, w.requires_grad_()

    w, calls = torch.ones(3, requires_grad=True), []
    compiled = vkcompile.compile(touch, backend="eager")
    compiled(w)
    with Log():
        compiled(w), touch(w)
    assert calls[:4] == calls[4:]
