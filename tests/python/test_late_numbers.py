"""Numbers that are read from tensors stay in the graph until Python has to know them."""

import math
import numbers
import traceback
import types
import warnings

import pytest
import torch
import vkcompile
from oracle import observed, reasons, report

BACKENDS = ["eager", "cpu", "vulkan"]
# `a` is a float, `n` an int and `yes` a bool. Their sums are exact on every device.
READ = "a, n, yes = x.sum().item(), int(x[0]), bool(x[1] > 1)"
VALUES = [[2.0, 1.5, 0.25], [-3.0, 0.5, 0.0], [0.0, 0.0, 0.0], [7.0, 2.0, math.inf]]


@pytest.fixture(autouse=True)
def fresh():
    vkcompile.reset()


def define(body):
    namespace = {"torch": torch, "math": math, "numbers": numbers}
    exec(compile(f"def f(x, k, box):\n    {READ}\n    {body}", "program.py", "exec"), namespace)
    return namespace["f"]


def outcome(f, values, k):
    x, box = torch.tensor(values), types.SimpleNamespace(log=[0.5] * k, table={})
    try:
        result = observed(f(x, k, box))
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        result = repr(error), last.lineno, last.colno
    return result, observed(x), observed(vars(box))


def compare(body, backend):
    f = define(body)
    compiled = vkcompile.compile(f, backend=backend)
    for k, values in enumerate(VALUES * 2, 1):
        assert outcome(compiled, values, k) == outcome(f, values, k)
        assert k > 1 or report()["uncompiled"] == []  # nothing raises for the first values


ARITHMETIC = """
    a, n, yes, float(x[1]), float(x.long()[0]), int(x[1] > 0), not x[0], bool(x[0]), not a
    a + n, 1 - a, a * k, k + n, n * n, -n, +yes, abs(a), ~n, n & yes, yes | False, n << 2, n / 4
    1 / a, k // n, a % n, divmod(n, 2), divmod(1.5, a)
    a**0.5, 0.9**a, n**2, n**-1, 2**n, pow(n, 3, 5)
    1e50 ** (a * k)
    math.sqrt(a), math.log(a), math.exp(-a), math.isnan(a), math.copysign(1, a), math.frexp(a)
    math.floor(a), int(a), round(a), round(a, 1), round(n, -1), float(n), a.is_integer()
    min(a, 1.0), max(n, k), max(a, 1), min(n, 0.5) * 2, max(n, a) + 1, max([a, 0.0, 2.0])
    sum([a, 0.1, n]), sum(v.item() for v in x), max(v.item() for v in x), math.fsum([a, 0.1])
    a < n, a == a, n != None, 2 >= n, (a > 0) & (n > 0), n in (0, 2), any([yes, False])
    type(a), type(n), isinstance(yes, int), isinstance(a, numbers.Real), a is None
    x * a, a / x, n - x, x + k * n, x.clamp(max=a), x / max(a, 1), min(n, 0.5) * x, x.long() * n
    torch.tensor(a), torch.tensor([a, n]), torch.full((2,), a),
    x.add(x, alpha=n), x * yes
    torch.tensor([yes, True]), torch.tensor([yes, n]), torch.full((2,), yes, dtype=None)
    x.mul_(a), x.sum().item()
    x[n % 3], x[None, n % 2]
    box.log.append(a), box.table.update(n=n), setattr(box, "yes", yes), box.log[-1] + 1
    sorted({"b": a, "a": n}.items()), [a, (n, {"yes": yes})]
    f"{a} {n:>4} {yes!r} {a:.2e} {k}", str(a), repr([a, n]), format(n, "x"), "-" + str(n).upper()
    "%s %.3f %d" % (k, a, n), "{} {v:.1f}".format(n, v=a), ", ".join(f"{v:.1f}" for v in x)
    "%d%%" % (100 * a), f"{max(a, 1)}"
    f"{x} {x[0]} {x[0]:.3f}", str([x, a]), "%s %.1f" % (x, x[0]), "{:d}".format(x.long()[0])
    f"{x}", x.add_(1), repr(x), x.add_(1)
    f"{box.log} {a}", str([box.log, a]), box.log.append(n), str(box.log), box.log.append(0)
"""


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("expression", ARITHMETIC.strip().splitlines())
def test_what_needs_no_value_is_no_break(expression, backend):
    compare(f"return {expression.strip()}", backend)
    assert reasons() == []
    assert len(report()["recompiles"]) <= 1


def test_arithmetic_that_succeeds_runs_as_one_graph():
    def f(x, total):
        return x / math.sqrt(x.sum().item()), total + (x > 1).sum().item()

    compiled = vkcompile.compile(f, backend="vulkan", fullgraph=True, dynamic=False)
    for total in range(5):
        x = torch.full((3,), total + 1.0)
        assert observed(compiled(x, total)) == observed(f(x, total))
    assert [graph["runs"] for graph in report()["graphs"]] == [5]
    assert report()["uncompiled"] == []


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "statement",
    [
        "x.add_(1); box.before = 1; box.value = 1 / a; x.add_(1); box.after = 1",
        "box.before = x * 2; 1 // n; x.zero_()",
        "try: box.value = int(a)\n    except OverflowError: x.zero_()",
        "box.text = f'{10 ** (n * n * n * 13)}'; x.zero_()",
    ],
)
def test_an_error_comes_after_what_precedes_it_and_before_the_rest(statement, backend):
    compare(statement, backend)


@pytest.mark.parametrize(
    "use",
    [
        "x if a > 0 else -x",
        "x if yes else -x",
        "yes is True",
        "x[:n]",
        "x.repeat(abs(n))",
        "[1, 2, 3][n % 3]",
        "{n: 1}",
        "box.table.get((n, 1))",
        "{0: 1, 2: 3}.get(n)",
        "n in {0, 2}",
        "list(range(n))",
        "'ab' * n",
        "sorted([a, 1.0])",
        "len(str(a))",
        "f'{n % 9 + 65:c}'",
        "f'{a:{n % 5 + 1}}'",
        "type(max(a, 1))",
        "x.long() * max(n, 0.5)",
        "box.log.append(a), sum(box.log[-3:])",
        "box.log.append(a), sum(box.log)",
    ],
)
def test_a_value_that_is_needed_is_one_break_where_it_was_read(use):
    compare(f"return {use}", "cpu")
    [entry] = report()["breaks"]
    assert (entry["line"], entry["count"]) == (2, 8)
    assert "needs its value at program.py:3" in entry["reason"]
    assert not any(each["past_limit"] for each in report()["recompiles"])
    with pytest.raises(vkcompile.Unsupported, match="program.py:2"):
        vkcompile.compile(define(f"return {use}"), backend="cpu", fullgraph=True)(
            torch.ones(3), 1, types.SimpleNamespace(log=[], table={})
        )


@pytest.mark.parametrize("expression", ["a / 0", "a << 1", "f'{a:d}'", "'%d %d' % n", "x.item()"])
def test_an_operation_that_always_raises_is_no_reason_to_refuse(expression):
    f = define(f"return {expression}")
    compiled = vkcompile.compile(f, backend="cpu", fullgraph=True)
    assert outcome(compiled, VALUES[0], 1) == outcome(f, VALUES[0], 1)


def test_one_break_serves_all_the_numbers_read_before_it():
    def f(x):
        return sorted([row.sum().item() for row in x])

    x = torch.arange(600.0).flip(0).view(300, 2)
    assert vkcompile.compile(f, backend="eager")(x) == f(x)
    assert [entry["count"] for entry in report()["breaks"]] == [1]


def test_whether_a_break_is_an_error_is_decided_where_the_number_is_read():
    def f(x, strict_read):
        with vkcompile.error_on_graph_break(strict_read):
            total = x.sum().item()
        with vkcompile.error_on_graph_break(not strict_read):
            return x + 1 if total else x

    assert vkcompile.compile(f, backend="eager")(torch.ones(1), False) == 2
    with pytest.raises(vkcompile.Unsupported, match="total = x.sum"):
        vkcompile.compile(f, backend="eager")(torch.ones(1), True)


def test_text_shows_a_parameter_as_it_was():
    def f(w):
        before = repr(w)
        w.requires_grad_(False)
        with torch.no_grad():
            return before, repr(w), repr(w.add_(1))

    compiled = vkcompile.compile(f, backend="cpu", fullgraph=True)
    assert compiled(torch.nn.Parameter(torch.ones(1))) == f(torch.nn.Parameter(torch.ones(1)))


def test_text_that_grows_for_long_is_built():
    def f(x):
        text = str(x.item())
        for _ in range(5000):
            text += "."
        return text

    assert vkcompile.compile(f, backend="eager", fullgraph=True)(torch.ones(1)) == f(torch.ones(1))


def test_float_still_warns_that_it_drops_the_gradient():
    def f(w):
        return float((w * 2).sum())

    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for each in (f, vkcompile.compile(f, backend="eager", fullgraph=True)):
                assert each(torch.ones(2, requires_grad=True)) == 4
    finally:
        torch.set_warn_always(False)
    plain, compiled = ((str(each.message), each.filename, each.lineno) for each in caught)
    assert plain == compiled
