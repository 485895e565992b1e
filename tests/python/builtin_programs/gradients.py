import gc
import random
import weakref

import torch
from observe import observe

CASES = {}


def case(function):
    CASES[function.__name__] = function


def leaf(*shape):
    return torch.linspace(-1, 2, torch.Size(shape).numel()).reshape(shape).requires_grad_()


@case
def accumulates_and_retains():
    x = leaf(3)
    y = x.exp()
    y.retain_grad()
    loss = (y * y).sum()
    loss.backward(retain_graph=True)
    first = x.grad
    loss.backward()
    return x.grad, x.grad is first, y.grad, y.is_leaf, x.is_leaf, type(y.grad_fn).__name__


@case
def frees_what_it_saved():
    loss = leaf(3).sin().sum()
    loss.backward()
    loss.backward()


@case
def runs_twice_when_nothing_is_saved():
    x = leaf(3)
    loss = (x + 1).sum()
    loss.backward()
    loss.backward()
    return x.grad


@case
def refuses_a_changed_input():
    y = leaf(3) + 1
    z = y.sin()
    y.add_(1)
    z.sum().backward()


@case
def allows_a_change_to_what_is_not_saved():
    x = leaf(3)
    y = x + 1
    z = y.exp() + y.relu() + y.softmax(0) + y.tanh() + y.sigmoid()
    y.mul_(3)
    (z * y).sum().backward()
    return x.grad


@case
def refuses_a_write_to_a_leaf():
    leaf(3).add_(1)


@case
def refuses_a_write_to_a_view_of_a_leaf():
    leaf(3)[1:].add_(1)


@case
def refuses_a_write_to_a_split():
    (leaf(4) * 2).split(2)[0].add_(1)


@case
def needs_a_scalar():
    (leaf(3) * 2).backward()


@case
def a_write_gives_older_views_a_history():
    x, buffer = leaf(2), torch.zeros(3, 2)
    column = buffer.T[1]
    buffer[1] = x * 3
    column.sum().backward()
    return x.grad, buffer, column


@case
def hooks():
    x, seen = leaf(2), []
    y = x * 2
    y.register_hook(lambda g: g * 10)
    y.register_hook(lambda g: seen.append("removed")).remove()
    x.register_hook(lambda g: seen.append(g.clone()))
    x.register_post_accumulate_grad_hook(lambda t: seen.append(t.grad + 1))
    (y.sum() + x.sum()).backward()
    return seen


@case
def chosen_inputs():
    a, b, unused = leaf(2), leaf(2), leaf(1)
    middle = a * b
    loss = middle.sin().sum()
    found = torch.autograd.grad(loss, [middle, a, unused], allow_unused=True, retain_graph=True)
    loss.backward(inputs=[b])
    return found, a.grad, b.grad


@case
def an_unused_input():
    torch.autograd.grad(leaf(1).sum(), leaf(1))


@case
def higher_derivatives():
    x, w = leaf(2, 3), leaf(3, 3)
    y = ((x @ w).tanh().log_softmax(1) * x.exp()[:, :1]).pow(3).sum()
    found = []
    for _ in range(3):
        found.append(torch.autograd.grad(y, (x, w), create_graph=True))
        y = found[-1][0].sin().sum() / 10
    return found


@case
def modes():
    x = leaf(2)

    @torch.no_grad()
    def steps():
        yield x * 2

    with torch.inference_mode():
        quiet = x * 2
    with torch.set_grad_enabled(False), torch.enable_grad():
        loud = x * 2
    return next(steps()), quiet, loud, x.detach(), x.data, x.long(), torch.is_grad_enabled()


@case
def dropout_uses_one_mask():
    x = torch.ones(64, requires_grad=True)
    y = torch.dropout(x, 0.5, True)
    y.sum().backward()
    return x.grad.equal(y)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor, w):
        result, order = x * factor * w, x.argsort()
        ctx.save_for_backward(w, result)
        ctx.factor = factor
        return result, order, x + 1

    @staticmethod
    def backward(ctx, g, _, unused):
        w, result = ctx.saved_tensors
        return g * ctx.factor * w + unused, None, g * result / w


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(x, by=2.0):
        return x

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.by = inputs[1]

    @staticmethod
    def backward(ctx, g):
        return -ctx.by * g, None


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.mul_(2)

    @staticmethod
    def backward(ctx, g):
        return g * 5


@case
def functions():
    x, w = leaf(3), leaf(1)
    y, order, _ = Scale.apply(Reverse.apply(x), 3.0, w)
    z = y + 1
    Double.apply(z[1:])
    z.sum().backward()
    return z, order, x.grad, w.grad, type(y.grad_fn).__name__


@case
def a_graph_is_freed_without_the_collector():
    gc.disable()
    x = leaf(3)
    y = Scale.apply(x.exp().relu_(), 1.0, x)[0]
    watchers = weakref.ref(x), weakref.ref(y)
    del x, y
    gc.enable()
    return [watcher() is None for watcher in watchers]


@case
def a_long_chain():
    y = x = leaf(1)
    for _ in range(20000):
        y = y + 1
    y.backward()
    return x.grad


VIEWS = [
    lambda t: t,
    lambda t: t.T,
    lambda t: t[1:],
    lambda t: t[:, ::2],
    lambda t: t.diagonal()[None],
    lambda t: t.T[-1:],
]
WRITES = [
    lambda t, s: t.mul_(s),
    lambda t, s: t.add_(s),
    lambda t, s: t.copy_(s),
    lambda t, s: t.clamp_(max=0.3),
    lambda t, s: t.__setitem__(0, s),
    lambda t, s: t.masked_fill_(t > 0.5, 0.25),
]


def random_writes(seed):
    """Writes through views of two tensors, while other views of them are held."""
    choose = random.Random(seed).choice
    x, s = leaf(3, 3), leaf(4)
    held = [x * 1, torch.ones(3, 3).T.clone()]
    for step in range(4):
        held.append(choose(VIEWS)(choose(held[:2])))
        # PyTorch takes a view for a leaf until its history has been asked for.
        [each.grad_fn for each in held]
        choose(WRITES)(choose(held), s[step] * 0.7)
    loss = x.sum() + sum((each * each).sum() for each in held)
    return held, torch.autograd.grad(loss, (x, s), materialize_grads=True)


CASES.update({f"writes {seed}": lambda seed=seed: random_writes(seed) for seed in range(40)})
observe(CASES)
