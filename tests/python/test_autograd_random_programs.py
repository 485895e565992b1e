"""Random programs of views, writes, detaches and breaks must have eager's gradients."""

import os
import random

import pytest
import torch
import vkcompile

ROUNDS = int(os.environ.get("VKCOMPILE_FUZZ", "1"))

# Every value is 4 by 4, so any statement fits any operands.
VALUES = [
    "{a} * {b}",
    "{a} + {b}",
    "{a} - 0.5",
    "({a} @ {b}) / 4",
    "{a}.tanh()",
    "{a}.sin()",
    "{a}.softmax(1)",
    "{a}.sum(0, keepdim=True) + {b}",
    "torch.where(mask, {a}, {b})",
    "torch.cat([{a}[:1], {b}[1:]])",
    "{a}[order]",
    "{a}.clone()",
    "{a}.t()",
    "{a}[:]",
    "{a}.t().reshape(2, 8).view(4, 4)",
    "{a}.detach()",
    "torch.special.i0({a}.tanh())",
    "vkcompile.cond(mask[0, 0], lambda x: x.sin() + {b}, lambda x: x * 2, ({a},))",
]
WRITES = [
    "{a}.mul_(0.5)",
    "{a}.add_({b}.clone())",
    "{a}[1] = {b}[2] * 2",
    "{a}[:, ::2] += 1",
    "{a}.tanh_()",
    "{a}.masked_fill_(mask, 0.25)",
    "{a}.data.mul_(0.5)",
]
NEEDS_OLD_INPUT = "an input of a compiled graph has been modified"


def make_program(rng, second_order):
    # After a write through `.data`, eager's second derivative is that of no function.
    writes = WRITES[:-1] if second_order else WRITES
    names = ["p", "q", "x", "plain"]
    lines = []
    for number in range(rng.randint(2, 10)):
        kind = rng.random()
        operands = {key: rng.choice(names[-5:]) for key in "ab"}
        if kind < 0.08:
            lines.append("vkcompile.graph_break()")
            continue
        if kind < 0.3:
            line = rng.choice(writes).format(a=rng.choice(names[2:]), b=operands["b"])
        else:
            names.append(f"v{number}")
            line = f"{names[-1]} = " + rng.choice(VALUES).format(**operands)
        lines.append(f"with torch.no_grad(): {line}" if rng.random() < 0.1 else line)
    lines.append(f"return ({', '.join([names[-1], *rng.sample(names, 2)])},)")
    return "def program(p, q, x, plain, mask, order):\n" + "".join(f"    {s}\n" for s in lines)


def observe(fn, seed, second_order):
    torch.manual_seed(seed)
    p, q, r = (torch.randn(4, 4, dtype=torch.float64, requires_grad=True) for _ in range(3))
    inputs = (p, q, r + 0, torch.randn(4, 4).double(), torch.rand(4, 4) > 0.5, torch.randperm(4))
    try:
        results = fn(*inputs)
        tracked = [each for each in results if each.requires_grad]
        loss = sum((each * torch.randn(4, 4)).sum() for each in tracked) + r.sum()
        targets = (p, q, r, *tracked)
        gradients = torch.autograd.grad(loss, targets, allow_unused=True, create_graph=second_order)
        if second_order:
            penalty = sum(each.square().sum() for each in gradients if each is not None) + r.sum()
            gradients += torch.autograd.grad(penalty, (p, q, r), materialize_grads=True)
    except RuntimeError as error:
        return str(error).split(":")[0][:60]
    return results, [each.requires_grad for each in results], inputs, gradients


@pytest.mark.parametrize("second_order", [False, True])
@pytest.mark.parametrize("batch", range(4 * ROUNDS))
def test_random_programs_have_eagers_gradients(batch, second_order):
    for seed in range(batch * 50, (batch + 1) * 50):
        source = make_program(random.Random(seed), second_order)
        compiled_names = {"torch": torch, "vkcompile": vkcompile}
        plain_names = {"torch": torch, "vkcompile": PlainControls}
        for names in (compiled_names, plain_names):
            exec(source, names)
        expected = observe(plain_names["program"], seed, second_order)
        vkcompile.reset()
        compiled = vkcompile.compile(compiled_names["program"], backend="cpu")
        actual = observe(compiled, seed, second_order)
        context = f"seed {seed}\n{source}"
        if second_order and isinstance(actual, str) and actual.startswith(NEEDS_OLD_INPUT):
            assert "_(" in source or "] " in source, context  # a documented limit
        elif isinstance(expected, str) or isinstance(actual, str):
            assert actual == expected, context
        else:
            torch.testing.assert_close(actual, expected, msg=lambda m, c=context: f"{m}\n{c}")


class PlainControls:
    @staticmethod
    def cond(predicate, if_true, if_false, operands):
        return (if_true if predicate else if_false)(*operands)

    @staticmethod
    def graph_break():
        pass
