"""An assert on a tensor is a check in the graph, and fails as it does in plain Python."""

import traceback

import pytest
import torch
import vkcompile
from oracle import observed, reasons, report

pytestmark = pytest.mark.filterwarnings("ignore:_check_is_size")

# Each holds for a positive `x`, and not for a negative one.
CHECKS = """
    assert x.sum() > 0
    assert (x > 0).all(), "not positive"
    assert x.min() > 0, f"{x.min().item():.1f} in {x}"
    assert not (x < 0).any()
    assert x.dim() == 1 and x.max() < 9 and x.min() > 0 and not x.isnan().any()
    assert x.dim() == 2 or x.sum() > 0
    assert 0 < x.sum().item() < 99
    assert 0 < x.sum() < 99
    assert x.relu().sum().item()
    assert bool(x[0] > 0)
    assert torch.equal(x, x.abs())
    assert not x.equal(-x.abs())
    assert torch.allclose(x, x.abs() + 0.01, atol=0.1)
    torch._check(x.sum().item() > 0)
    torch._check(x.sum().item() > 0, lambda: f"the sum is {x.sum()}")
    torch._check_value(bool(x[0] > 0), "negative")
    torch._check_index(int(x[0]) >= 0)
    torch._check_type(int(x[0]) >= 0)
    torch._check_not_implemented(int(x[0]) >= 0)
    torch._check_is_size(int(x[0]), max=9)
    torch._check_tensor_all(x > 0)
    torch._assert(x.sum() > 0, "negative")
    torch._assert(x.sum().item() > 0, message="negative")
    torch._assert_async(x.sum() > 0)
    torch._assert_async(x.sum() > 0, "negative")
"""
PROGRAM = """
def f(x, count, log):
    count += 1
    log.append(x * 2)
    {}
    count += 10
    log.append("after")
    return x + 1
"""


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


def define(statement):
    namespace = {"torch": torch}
    exec(compile(PROGRAM.format(statement), "program.py", "exec"), namespace)
    return namespace["f"]


def outcome(f, x):
    count, log = torch.zeros(()), []
    try:
        result = observed(f(x, count, log))
    except Exception as error:
        result = (
            repr(error),
            [(at.name, at.lineno) for at in traceback.extract_tb(error.__traceback__)],
        )
    return result, observed(count), observed(log)


@pytest.mark.parametrize("backend", ["eager", "cpu", "vulkan"])
@pytest.mark.parametrize("statement", [line.strip() for line in CHECKS.strip().splitlines()])
def test_a_check_stays_in_the_graph(statement, backend):
    f, x = define(statement), torch.tensor([1.0, 2.0])
    compiled = vkcompile.compile(f, backend=backend, fullgraph=True)
    assert outcome(compiled, x) == outcome(f, x)
    assert report()["uncompiled"] == []
    assert outcome(f, -x)[1] == observed(torch.ones(()))
    for each in (-x, x):
        assert outcome(compiled, each) == outcome(f, each)


@pytest.mark.parametrize(
    "statement",
    [
        "assert x > 0",
        "torch._check(x.sum() > 0)",
        "torch._check(len(x) == 3)",
        "torch._assert_async(x)",
        "assert torch.allclose(x, x.double())",
        "assert torch.equal(x, x[:1])",
        "assert torch.equal(x, x, x)",
    ],
)
def test_a_check_that_cannot_hold_raises_what_eager_does(statement):
    f, x = define(statement), torch.tensor([1.0, 2.0])
    assert outcome(f, x)[1] == observed(torch.ones(()))
    assert outcome(vkcompile.compile(f, backend="cpu"), x) == outcome(f, x)


@pytest.mark.parametrize(
    "statement",
    ["if x.sum() < 0: raise AssertionError", "assert x.sum() > 0 or x.sum() < -9"],
)
def test_a_branch_stays_a_break(statement):
    f, x = define(statement), torch.tensor([1.0, 2.0])
    for each in (x, -x):
        assert outcome(vkcompile.compile(f, backend="cpu"), each) == outcome(f, each)
    assert {entry["id"] for entry in report()["breaks"]} == {"VK0001"}


def test_pytests_own_asserts_are_checks_too():
    def f(x):
        assert x.sum() > 0
        assert not x.isnan().any(), "nan"
        assert x.max().item() < 5
        if x.mean() > 1:
            assert len(x) == 2
        return x + 1

    compiled = vkcompile.compile(f, backend="cpu")
    compiled(torch.ones(2))
    assert [entry["line"] for entry in report()["breaks"]] == [f.__code__.co_firstlineno + 4], (
        reasons()
    )
    with pytest.raises(AssertionError, match="assert 7.0 < 5"):
        compiled(torch.tensor([7.0, 0.0]))
