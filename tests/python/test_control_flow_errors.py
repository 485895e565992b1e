"""What `cond` and `while_loop` cannot capture is one clear error, with nothing changed."""

import collections
import logging
import pickle
import traceback
import types

import pytest
import torch
import torch._dynamo.exc
import vkcompile
from oracle import observed, ramp, report
from torch import nn

RUNNERS = {
    "uncompiled": lambda fn: fn,
    "compiled": lambda fn: vkcompile.compile(fn, backend="cpu"),
    "fullgraph": lambda fn: vkcompile.compile(fn, backend="vulkan", fullgraph=True),
}


@pytest.fixture(params=RUNNERS)
def run(request):
    vkcompile.reset()
    return RUNNERS[request.param]


def refusal(call, *args):
    """The error's text, once its class, cause and traceback have been checked."""
    with pytest.raises(torch._dynamo.exc.UncapturedHigherOrderOpError) as caught:
        call(*args)
    error = caught.value
    assert isinstance(error, vkcompile.UncapturedHigherOrderOpError)
    assert isinstance(error.__cause__, vkcompile.Unsupported)
    assert isinstance(error.__cause__, torch._dynamo.exc.Unsupported)
    assert error.__cause__.__cause__ is None and error.__cause__.__context__ is None
    assert {frame.filename for frame in traceback.extract_tb(error.__traceback__)} == {__file__}
    text = str(error)
    assert str(error.__cause__) in text.splitlines()[0]
    assert len(text.splitlines()) <= 15 and text.splitlines()[-1].startswith("  Fix: ")
    assert str(pickle.loads(pickle.dumps(error))) == text
    return text


def with_true_branch(branch):
    def fn(x):
        return vkcompile.cond(x.sum() > 0, branch, torch.neg, (x,))

    return fn


def test_the_whole_text(run):
    def helper(x):
        vkcompile.graph_break()

    def no(x):
        return helper(x)

    def fn(x):
        return vkcompile.cond(x.sum() > 0, torch.sin, no, (x,))

    def place(function):
        return f"{__file__}:{function.__code__.co_firstlineno + 1}, in {function.__qualname__}"

    assert refusal(run(fn), ramp() + 1).splitlines() == [
        "cond() cannot be captured: the false branch has a graph break [VK0009]:"
        " call to graph_break()",
        "  In the false branch:",
        f"    {place(no)}",
        "      return helper(x)",
        "             ^^^^^^^^^",
        "  Which leads to:",
        f"    {place(helper)}",
        "      vkcompile.graph_break()",
        "      ^^^^^^^^^^^^^^^^^^^^^^^",
        "  The call of cond():",
        f"    {place(fn)}",
        "      return vkcompile.cond(x.sum() > 0, torch.sin, no, (x,))",
        "             ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^",
        "  Fix: move that operation out of the false branch, or use a plain `if`, in which breaks"
        " are allowed. See `vkcompile doc VK0009`.",
    ]


def recursive(x):
    return vkcompile.cond(x.sum() > 0, recursive, torch.neg, (x - 1,))


def tagged(x):
    y = x + 1
    y.tag = "new"
    return y


class Finalized:
    def __del__(self):
        print("dropped")


@pytest.mark.parametrize(
    "branch, cause",
    [
        (lambda x: x if x.max() > 0 else -x, "[VK0001]"),
        (lambda x: x if x.max().item() > 0 else -x, "[VK0002]"),
        (lambda x: x[x > 0], "[VK0003]"),
        (lambda x: print("hello") or x, "[VK0011]"),
        (lambda x: logging.getLogger("branch").error("hello") or x, "[VK0011]"),
        (vkcompile.disable(lambda x: x), "[VK0018]"),
        (vkcompile.disable(lambda x: x, recursive=False), "[VK0021]"),
        (lambda x: torch.set_grad_enabled(False) and x, "[VK0006]"),
        (lambda x: vkcompile.error_on_graph_break(True).__enter__() or x, "left switched"),
        (lambda x: Finalized() and x, "runs code when it is dropped"),
        (lambda x: lambda: x, "returns a new <function>"),
        (tagged, "a new tensor with Python attributes"),
        (recursive, "[VK0017]"),
    ],
)
def test_a_branch_that_cannot_be_captured(run, branch, cause, capsys, caplog):
    text = refusal(run(with_true_branch(branch)), ramp() + 1)
    assert "the true branch" in text.splitlines()[0] and cause in text.splitlines()[0]
    assert torch.is_grad_enabled()
    assert (*capsys.readouterr(), caplog.text) == ("", "", "")


TOTAL = 0


class Stateful(nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.register_buffer("buffer", torch.zeros(4))
        self.weight = nn.Parameter(torch.ones(4), requires_grad=False)
        self.norm = nn.BatchNorm1d(1)
        self.count, self.log, self.table, self.seen = 0, [], {"a": 1}, set()
        self.queue, self.numbers = collections.deque(), iter([1, 2])

    def state(self):
        plain = self.count, self.log, self.table, self.seen, self.queue, Stateful.calls, TOTAL
        return observed([self.state_dict(), plain, self.numbers.__reduce__()[2]])

    def add_to_buffer(self, x):
        self.buffer += 1

    def replace_buffer(self, x):
        self.buffer = x

    def scale_weight(self, x):
        self.weight.mul_(2)

    def normalize(self, x):
        self.norm(x.view(4, 1))

    def write_operand(self, x):
        x[1:].zero_()

    def count_up(self, x):
        self.count += 1

    def count_in_class(self, x):
        Stateful.calls += 1

    def count_globally(self, x):
        global TOTAL
        TOTAL += 1

    def append(self, x):
        self.log.append(x)

    def delete_entry(self, x):
        del self.table["a"]

    def add_to_set(self, x):
        self.seen.add(1)

    def enqueue(self, x):
        self.queue.append(1)

    def advance(self, x):
        next(self.numbers)


@pytest.mark.parametrize(
    "method, name",
    [
        ("add_to_buffer", "`self.buffer`"),
        ("replace_buffer", "`self.buffer`"),
        ("scale_weight", "`self.weight`"),
        ("normalize", "`self.norm.num_batches_tracked`"),
        ("write_operand", "`x`"),
        ("count_up", "`self.count`"),
        ("count_in_class", "`Stateful.calls`"),
        ("count_globally", "`TOTAL`"),
        ("append", "`self.log`"),
        ("delete_entry", "`self.table['a']`"),
        ("add_to_set", "`self.seen`"),
        ("enqueue", "`self.queue`"),
        ("advance", "`self.numbers`"),
    ],
)
def test_a_branch_that_mutates(run, method, name):
    module, x = Stateful(), ramp() + 1
    before = module.state()
    text = refusal(run(with_true_branch(getattr(module, method))), x)
    assert f"the true branch mutates {name}, which is from outside it" in text
    assert f", in Stateful.{method}\n" in text and "vkcompile.cond(x.sum() > 0" in text
    assert module.state() == before and x.equal(ramp() + 1)


@pytest.mark.parametrize("name", ["items", "count", "box.value", "steps", "y"])
@pytest.mark.parametrize("depth", [0, 1])
def test_objects_made_in_compiled_code_are_protected_too(run, name, depth):
    def fn(x):
        items, count, box, y = [], 0, types.SimpleNamespace(value=0), x + 1
        steps = (step for step in range(3))

        def branch():
            nonlocal count
            if name == "items":
                items.append(1)
            elif name == "count":
                count += 1
            elif name == "steps":
                next(steps)
            elif name == "y":
                y.relu_()
            else:
                box.value = 1

        return vkcompile.cond(x.sum() > 0, lambda: None, branch)

    text = refusal(run(with_true_branch(fn) if depth else fn), ramp())
    # One of CPython's own generators cannot be traced at all.
    assert f"the false branch mutates `{name}`" in text or "next() on <generator>" in text


@pytest.mark.parametrize(
    "branch, what, shown",
    [
        (lambda x: (x, x), "structure", "(float32[4], float32[4])"),
        (lambda x: {"a": x}, "structure", "{'a': float32[4]}"),
        (lambda x: None, "structure", "None"),
        (lambda x: 3, "structure", "int"),
        (lambda x: x.sum(), "rank", "float32[]"),
        (lambda x: x.long(), "dtype", "int64[4]"),
    ],
)
def test_results_that_differ(run, branch, what, shown):
    text = refusal(run(with_true_branch(branch)), ramp())
    assert f"differs in {what}" in text
    assert f"The true branch returns {shown}:" in text
    assert "The false branch returns float32[4]" in text
    assert f"{__file__}:{branch.__code__.co_firstlineno}," in text


@pytest.mark.parametrize(
    "branch, shown",
    [
        (lambda: 1, "<lambda>() is given 1 operand"),
        (lambda a, b: a, "<lambda>(a, b) is given 1 operand"),
        (torch.no_grad()(lambda a, *, b: a), "<lambda>(a, *, b) is given 1 operand"),
        (nn.Bilinear(4, 4, 4), "forward(self, input1, input2) is given 1 operand"),
    ],
)
def test_operands_that_do_not_fit(run, branch, shown):
    text = refusal(run(with_true_branch(branch)), ramp() - 1)
    assert f"the true branch has a signature that the operands do not fit: {shown}" in text


@pytest.mark.parametrize(
    "test, body, cause",
    [
        (None, lambda t: (torch.cat([t, t]),), "body returns a result that differs in size"),
        (None, lambda t: (t.double(),), "body returns a result that differs in dtype"),
        (None, lambda t: t + 1, "body returns a result that differs in structure"),
        (None, lambda t: (t.add_(1),), "body mutates `t`"),
        (None, lambda t, u: (t,), "body has a signature"),
        (lambda t: bool(t.sum() < 9) and t.max() < 9, lambda t: (t + 1,), "test has a graph break"),
    ],
)
def test_loops(run, test, body, cause):
    def fn(x):
        return vkcompile.while_loop(test or (lambda t: t.sum() < 9), body, (x,))

    x = ramp()
    text = refusal(run(fn), x)
    assert text.startswith(f"while_loop() cannot be captured: the loop's {cause}")
    assert "The call of while_loop():" in text and x.equal(ramp())


@pytest.mark.parametrize(
    "call, text",
    [
        (lambda x: vkcompile.cond(x > 0, torch.sin, torch.cos, (x,)), r"single-element.*\[4\]"),
        (lambda x: vkcompile.cond(x[:0], torch.sin, torch.cos, (x,)), r"single-element.*\[0\]"),
        (lambda x: vkcompile.cond(None, torch.sin, torch.cos, (x,)), "not a NoneType"),
        (lambda x: vkcompile.cond(x[0], torch.sin, x, (x,)), "callable functions.*Tensor"),
        (lambda x: vkcompile.cond(x[0], torch.sin, torch.cos, x), "tuple or list"),
        (lambda x: vkcompile.while_loop(torch.any, torch.cos, x), "tuple or list"),
        (lambda x: vkcompile.while_loop(torch.abs, lambda t: (t,), (x,)), "ambiguous"),
    ],
)
def test_bad_arguments(run, call, text):
    with pytest.raises(RuntimeError, match=text) as caught:
        run(call)(ramp())
    assert type(caught.value) is RuntimeError


def test_the_error_comes_at_the_call_and_goes_with_its_cause(run):
    settings = types.SimpleNamespace(is_counting=True, count=0)

    def branch(x):
        if settings.is_counting:
            settings.count += 1
        return x * 2

    def fn(x, log):
        log.append("before")
        x.add_(1)
        try:
            return vkcompile.cond(x.sum() > 0, branch, torch.neg, (x,))
        except vkcompile.UncapturedHigherOrderOpError:
            log.append("caught")
            return x

    fn = run(fn)
    for is_counting in (True, False, True):
        settings.is_counting, log = is_counting, []
        assert observed(fn(ramp(), log)) == observed((ramp() + 1) * (1 if is_counting else 2))
        assert log == ["before", "caught"][: 1 + is_counting]
    assert settings.count == 0 and report()["breaks"] == []


@pytest.mark.parametrize("predicate", [lambda x: x.shape[0] > 4, lambda x: x.sum().item() > 99])
@pytest.mark.parametrize("length", [3, 6])
def test_a_predicate_on_sizes_or_numbers_has_both_branches_checked(predicate, length):
    buffer = torch.zeros(())

    def fn(x):
        return vkcompile.cond(predicate(x * 2), lambda: buffer.add_(1) + x, lambda: x - 1)

    vkcompile.reset()
    text = refusal(vkcompile.compile(fn, backend="cpu", dynamic=True), ramp(length))
    assert "the true branch mutates" in text and buffer == 0
