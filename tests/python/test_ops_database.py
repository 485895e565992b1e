"""A seeded sample of PyTorch's OpInfo database, and random settings of the ops with most."""

import random
import types

import opinfo
import pytest
import torch
import torch.nn.functional as F
from opinfo import CHECKS, DTYPES, ENTRIES, Case, backward, main_dtype, run_entry


def test_a_sample_of_every_entry_matches_eager_and_most_stay_on_the_device():
    outcomes = {
        name: run_entry(op, "values", [main_dtype(op)], "cpu", most=2)
        for name, op in ENTRIES.items()
    }
    assert not {name: each.mismatches for name, each in outcomes.items() if each.mismatches}
    assert sum(each.status == "device" for each in outcomes.values()) >= 400


@pytest.mark.parametrize("check", CHECKS)
def test_a_sample_of_each_check_matches_eager(check):
    chooser = random.Random(check)
    cases = 0
    for name in chooser.sample(sorted(ENTRIES), 120):
        op = ENTRIES[name]
        dtypes = [chooser.choice(DTYPES)] if check == "values" else [main_dtype(op)]
        outcome = run_entry(op, check, dtypes, "cpu", most=2)
        assert not outcome.mismatches, name
        cases += outcome.cases
    assert cases > 20


def test_a_wrong_result_is_noticed():
    def differs_when_compiled(x):
        return x + torch.compiler.is_compiling()

    with pytest.raises(AssertionError):
        opinfo.run(ENTRIES["add"], Case(differs_when_compiled, (torch.ones(2),), {}), "cpu")


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def convolution(pick):
    spatial, groups = pick(1, 3), pick(1, 2)

    def each(low, high):
        return [pick(low, high) for _ in range(spatial)]

    kernel = each(1, 4)
    options = {
        "stride": each(1, 4),
        "padding": each(0, 3),
        "dilation": each(1, 2),
        "groups": groups,
    }
    x = leaf(2, 2 * groups, *each(1, 8))
    if pick(0, 1):
        return getattr(F, f"conv{spatial}d"), (x, leaf(3 * groups, 2, *kernel)), options
    options["output_padding"] = [pick(0, stride - 1) for stride in options["stride"]]
    return getattr(F, f"conv_transpose{spatial}d"), (x, leaf(2 * groups, 3, *kernel)), options


def pooling(pick):
    x = torch.randint(3, (2, 2, pick(2, 9), pick(2, 9))).float().requires_grad_()
    kernel = pick(1, 4), pick(1, 4)
    window = kernel, (pick(1, 3), pick(1, 3)), (pick(0, kernel[0] // 2), 0)
    return random.choice(
        [
            (F.max_pool2d, (x, *window, pick(1, 2), bool(pick(0, 1)), True), {}),
            (F.avg_pool2d, (x, *window, bool(pick(0, 1)), bool(pick(0, 1))), {}),
            (F.adaptive_max_pool2d, (x, (pick(1, 9), pick(1, 9)), True), {}),
            (F.adaptive_avg_pool2d, (x, (pick(1, 9), pick(1, 9))), {}),
        ]
    )


def interpolation(pick):
    options = {"mode": random.choice(["nearest", "nearest-exact", "bilinear", "bicubic"])}
    if options["mode"].startswith("bi"):
        options |= {"align_corners": bool(pick(0, 1)), "antialias": bool(pick(0, 1))}
    if pick(0, 1):
        options["size"] = pick(1, 40), pick(1, 40)
    else:
        options["scale_factor"] = random.choice([0.5, 0.7, 1.0, 1.05, 2.0, 2.05, 3.0, 3.3])
    return F.interpolate, (leaf(1, 2, pick(2, 15), pick(2, 15)),), options


def einsum(pick):
    sizes = {letter: pick(1, 3) for letter in "abcdE"}
    terms = ["".join(random.choices("abcdE", k=pick(0, 4))) for _ in range(pick(1, 3))]
    used = sorted(set("".join(terms)))
    result = random.choice(["", "->" + "".join(random.sample(used, pick(0, len(used))))])
    operands = [leaf(*(sizes[letter] for letter in term)) for term in terms]
    return torch.einsum, (",".join(terms) + result, *operands), {}


@pytest.mark.parametrize("make", [convolution, pooling, interpolation, einsum])
def test_random_settings_give_eagers_values_and_gradients(make):
    random.seed(0)
    torch.manual_seed(0)
    op = types.SimpleNamespace(name=make.__name__, has_nondeterministic_output=False)
    on_device = 0
    for _ in range(60):
        case = Case(*make(random.randint), then=backward)
        try:
            used_table, reasons = opinfo.run(op, case, "cpu")
        except AssertionError as error:
            pytest.fail(f"{case.function.__name__}{opinfo.describe(case)}: {error}")
        on_device += used_table and not reasons
    assert on_device >= 30
