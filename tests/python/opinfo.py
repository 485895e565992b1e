"""Runs PyTorch's OpInfo database compiled and uncompiled, and compares all that can be observed.

./dev run python tests/python/opinfo.py [--backend B] [--dtypes D,...] [--checks C,...] [ENTRY...]
"""

import argparse
import collections
import copy
import dataclasses
import fnmatch
import math
import random
import sys
import warnings
from collections.abc import Callable

import torch
import vkcompile
from op_oracle import TOLERANCES, flatten, layout, report
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_leaves, tree_map_only

DTYPES = [
    *(torch.float32, torch.int64, torch.bool, torch.float64, torch.float16, torch.bfloat16),
    *(torch.int32, torch.int16, torch.int8, torch.uint8),
]
CORNERS = [0.0, 0.0, 1.0, 1.0, -1.0, 0.5, -0.5, 2.0, 3.0, -3.0, 6.0]
EXTREMES = [0.0, -0.0, 1.0, -2.0, 200.0, -200.0, math.inf, -math.inf, math.nan]
# PyTorch leaves open how these order equal elements. With each is the position of its `dim`.
ANY_OF_TIES = {"topk": 2, "sort": 1, "argsort": 1, "msort": 1}
# In these, the order of the arithmetic decides whether an infinity in the input gives NaN.
UNSETTLED = ("*_mean*", "*conv_transpose*", "*attention*", "*grid_sample*", "*group_norm")


def _call(function, *args, **kwargs):
    return function(*args, **kwargs)


# Entries that may draw random numbers reseed around the op. Here every run is seeded anyway.
database.wrapper_set_seed = _call
LIST_OPS = [
    op
    for kind in ("unary", "binary", "pointwise", "reduce", "other")
    for op in getattr(database, f"foreach_{kind}_op_db")
]
ENTRIES = {
    op.full_name: op
    for op in (*database.op_db, *LIST_OPS)
    if "sparse" not in op.name and "jiterator" not in op.name
}


@dataclasses.dataclass
class Case:
    function: Callable
    args: tuple
    kwargs: dict
    # What is done with the result and the input tensors, to be compared as well.
    then: Callable = lambda result, inputs: None
    autocast: bool = False
    symbolic: bool | None = None
    # What else is admitted where eager gives an infinity or NaN.
    singular: Callable | None = None


def matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def tensors_of(value):
    leaves = [leaf for item in flatten(value) for leaf in tree_leaves(item)]
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def map_tensors(function, case):
    """Replace each tensor of a case. One that appears twice still does."""
    made = {}

    def replace(x):
        if id(x) not in made:
            made[id(x)] = function(x.detach()).requires_grad_(x.requires_grad)
        return made[id(x)]

    args, kwargs = tree_map_only(torch.Tensor, replace, (case.args, case.kwargs))
    return dataclasses.replace(case, args=args, kwargs=kwargs)


def samples(op, dtype, requires_grad=False):
    if requires_grad and not (
        op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    ):
        return
    for sample in op.sample_inputs("cpu", dtype, requires_grad=requires_grad):
        yield Case(op.op or op.inplace_variant, (sample.input, *sample.args), sample.kwargs)


def errors(op, dtype):
    if op.error_inputs_func is not None and dtype == main_dtype(op):
        for error in op.error_inputs("cpu"):
            sample = error.sample_input
            yield Case(op.op, (sample.input, *sample.args), sample.kwargs)


def strided(op, dtype):
    def scramble(x):
        if x.dim() in (4, 5) and random.random() < 0.4:
            return x.movedim(1, -1).contiguous().movedim(-1, 1)
        order = random.sample(range(x.dim()), x.dim())
        shuffled = x.permute(order).contiguous()
        if x.dim() > 0 and random.random() < 0.5:
            shuffled = shuffled.repeat_interleave(2, -1)[..., ::2]
        return shuffled.permute([order.index(axis) for axis in range(x.dim())])

    # This kernel of PyTorch's trusts its caller, and reads stray memory for other layouts.
    cases = samples(op, dtype) if "flash_attention" not in op.name else ()
    return (map_tensors(scramble, case) for case in cases)


def in_place(op, dtype, requires_grad=False):
    def on_a_copy(x, *args, **kwargs):
        return variant(
            [y.clone() for y in x] if isinstance(x, list) else x.clone(), *args, **kwargs
        )

    if variant := op.inplace_variant:
        for case in samples(op, dtype, requires_grad):
            yield dataclasses.replace(case, function=on_a_copy if requires_grad else variant)


def out(op, dtype):
    for case in samples(op, dtype):
        result = attempt(lambda case=case: case.function(*case.args, **case.kwargs))
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            target = torch.zeros(result.shape, dtype=result.dtype)
            yield dataclasses.replace(case, kwargs={**case.kwargs, "out": target})


def autocast(op, dtype):
    if dtype in (torch.float32, torch.bfloat16):
        yield from (dataclasses.replace(case, autocast=True) for case in samples(op, dtype))


def symbolic(op, dtype):
    for case in (*samples(op, dtype), *gradients(op, dtype)):
        yield dataclasses.replace(case, symbolic=True)


def backward(result, inputs):
    outputs = [x for x in tensors_of(result) if x.requires_grad]
    inputs = [x for x in inputs if x.requires_grad]
    if not outputs or not inputs:
        return None
    torch.manual_seed(1)
    seeds = [torch.randn(x.shape).to(x.dtype) for x in outputs]
    found = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
    return [None if grad is None else grad.to_dense().contiguous().clone() for grad in found]


def gradients(op, dtype):
    for case in (*samples(op, dtype, True), *in_place(op, dtype, True)):
        yield dataclasses.replace(case, then=backward)


def filled_from(values, cases):
    def refill(x):
        if not x.is_floating_point():
            return x
        return torch.tensor(values, dtype=x.dtype)[torch.randint(len(values), x.shape)]

    return (map_tensors(refill, case) for case in cases)


def corners(op, dtype):
    for case in filled_from(CORNERS, gradients(op, dtype)):
        yield dataclasses.replace(case, singular=lambda x: ~x.isfinite())


def extremes(op, dtype):
    values = EXTREMES[:-3] if matches(op.name, UNSETTLED) else EXTREMES
    return filled_from(values, samples(op, dtype)) if dtype.is_floating_point else ()


def extreme_gradients(op, dtype):
    is_unsettled = matches(op.name, (*UNSETTLED, "*conv?d", "prod", "cumprod"))
    for case in filled_from(EXTREMES[: -3 if is_unsettled else -1], gradients(op, dtype)):
        yield dataclasses.replace(case, singular=lambda x: True)


def saved(op, dtype):
    """Change one input or result after the forward pass, to see whether backward notices."""

    def after_changing(position):
        def then(result, inputs):
            everything = [*inputs, *tensors_of(result)]
            changed = everything[position % len(everything)].detach()
            # PyTorch's backward kernels trust indices and lengths, so those keep their values.
            if changed.is_floating_point():
                changed.zero_()
            else:
                torch.autograd.graph.increment_version(changed)
            outcome = attempt(lambda: backward(result, inputs))
            return "refused" if isinstance(outcome, str) and "inplace" in outcome else outcome

        return then

    # Eager's `kron` neither notices a change nor keeps a copy, and so gives a wrong gradient.
    for case in gradients(op, dtype) if op.name != "kron" else ():
        count = len(tensors_of([case.args, case.kwargs]))
        for position in range(-1, count + 1):
            yield dataclasses.replace(case, then=after_changing(position))
            if count > 1:
                some = map_tensors(lambda x: x, case)
                random.choice(tensors_of([some.args, some.kwargs])).requires_grad_(False)
                yield dataclasses.replace(some, then=after_changing(position))


CHECKS = {
    "values": samples,
    **{
        check.__name__: check
        for check in (
            *(errors, strided, in_place, out, autocast, extremes, symbolic),
            *(gradients, corners, extreme_gradients, saved),
        )
    },
}


def attempt(action):
    try:
        return action()
    except Exception as error:
        return f"raised {type(error).__name__}: {error}"


def observe(function, case):
    memo = {}
    case = map_tensors(lambda x: copy.deepcopy(x, memo), case)
    inputs = tensors_of([case.args, case.kwargs])
    was_empty = [x for x in inputs if x.numel() == 0]
    torch.manual_seed(0)
    with torch.autocast("cpu", enabled=case.autocast):
        result = attempt(lambda: function(*case.args, **case.kwargs))
    if isinstance(result, str):
        for x in was_empty:
            x.detach().zero_()  # an `out` that was resized before the error holds stray memory
    return result, inputs, attempt(lambda: case.then(result, inputs))


def is_close(got, want, slack):
    """In half precision, the rounding of the larger terms of a sum shows in the smaller results."""
    is_half = slack >= TOLERANCES[torch.float16] and want.numel() > 0
    scale = max(1, want.nan_to_num(0, 0, 0).abs().median().item()) if is_half else 1
    return torch.isclose(got, want.to(got.dtype), rtol=slack, atol=slack * scale, equal_nan=True)


def exact_results(case):
    """What eager gives in float64, by which to judge results that it rounds many times."""
    wide = map_tensors(lambda x: x.double() if x.is_floating_point() else x, case)
    return flatten(observe(case.function, dataclasses.replace(wide, autocast=False)))


def assert_same(op, case, got, want):
    outlines = [[type(x) if torch.is_tensor(x) else repr(x) for x in side] for side in (got, want)]
    assert outlines[0] == outlines[1], [
        pair for pair in zip(*outlines, strict=False) if pair[0] != pair[1]
    ][:1]
    seen_got, seen_want = [], []
    for position, (mine, theirs) in enumerate(zip(got, want, strict=True)):
        if not torch.is_tensor(theirs) or theirs.layout != torch.strided or theirs.is_meta:
            continue
        layouts = [
            (x.dtype, x.shape, layout(x, seen))
            for x, seen in ((mine, seen_got), (theirs, seen_want))
        ]
        assert layouts[0] == layouts[1], (position, layouts)
        seen_got.append(mine)
        seen_want.append(theirs)
        if op.has_nondeterministic_output or theirs.dtype not in DTYPES:
            continue
        slack = TOLERANCES.get(theirs.dtype, 0)
        if case.autocast and theirs.is_floating_point():
            slack = TOLERANCES[torch.bfloat16]
        mine, theirs = mine.detach().flatten(), theirs.detach().flatten()
        close = is_close(mine, theirs, slack) if slack else mine == theirs
        if case.singular:
            close |= ~theirs.isfinite() & case.singular(mine)
        if not close.all() and slack and len(exact := exact_results(case)) == len(want):
            truth = exact[position].detach().flatten()
            close |= is_close(mine, truth, slack) | ((mine - truth).abs() <= (theirs - truth).abs())
        assert close.all(), (position, mine[~close][:4], theirs[~close][:4])


def has_open_ties(op, case):
    if op.name not in ANY_OF_TIES or case.kwargs.get("stable"):
        return False
    x = case.args[0]
    return x.unique().numel() < x.numel() or x.isnan().sum() > 1


def with_picked_elements(op, case, observed):
    """Put the elements that indices name in their place, and drop the gradients."""
    result, inputs, _ = observed
    position = ANY_OF_TIES[op.name]
    dim = case.args[position] if len(case.args) > position else case.kwargs.get("dim", -1)
    if isinstance(result, str) or op.name == "msort":
        return result, inputs
    *values, indices = tensors_of(result)
    return values, inputs[0].gather(dim, indices), inputs


def run(op, case, backend):
    """Compare one case. Return whether the table took part, and why PyTorch ran any of it."""
    function = case.function

    def entry(*args, **kwargs):
        return function(*args, **kwargs)

    vkcompile.reset()
    want = observe(function, case)
    got = observe(vkcompile.compile(entry, backend=backend, dynamic=case.symbolic), case)
    raised = isinstance(want[0], str)
    is_lenient = repr(want[2]) == "'refused'" and repr(got[2]) != "'refused'"
    if is_lenient:
        # Going on is harmless if the gradient is that of the values in the forward pass.
        want = (*want[:2], observe(function, dataclasses.replace(case, then=backward))[2])
    if has_open_ties(op, case):
        got, want = (with_picked_elements(op, case, side) for side in (got, want))
    found = report()
    graphs = found["graphs"]
    reasons = [f"break: {each['reason']}" for each in found["breaks"]]
    reasons += [f"uncompiled: {each['reason']}" for each in found["uncompiled"]]
    reasons += [f"{op['name']}: {op['reason']}" for graph in graphs for op in graph["host_ops"]]
    reasons += [graph["host_reason"] for graph in graphs if graph.get("host_reason")]
    reasons += ["it keeps a copy where eager refuses a change"] * is_lenient
    assert all(each["title"] != "Internal error" for each in found["breaks"]), reasons
    assert_same(op, case, flatten(got), flatten(want))
    return any(graph["ops"] for graph in graphs), [] if raised else reasons


def main_dtype(op):
    return next((dtype for dtype in DTYPES if dtype in op.supported_dtypes("cpu")), None)


def cases_of(op, check, dtype):
    if dtype not in op.supported_dtypes("cpu"):
        return []
    random.seed(0)
    torch.manual_seed(0)
    return list(CHECKS[check](op, dtype))


def describe(case):
    def brief(x):
        return f"{str(x.dtype)[6:]}{list(x.shape)}{'' if x.is_contiguous() else x.stride()}"

    return str(tree_map_only(torch.Tensor, brief, (case.args, case.kwargs))).replace("'", "")


@dataclasses.dataclass
class Outcome:
    cases: int = 0
    used_table: bool = False
    off_device: list[str] = dataclasses.field(default_factory=list)
    mismatches: list[str] = dataclasses.field(default_factory=list)

    @property
    def status(self):
        if self.mismatches:
            return "WRONG"
        if self.off_device:
            return "host"
        return "device" if self.used_table else "no op"


def run_entry(op, check, dtypes, backend, most=None):
    outcome = Outcome()
    with warnings.catch_warnings(action="ignore"):
        for dtype in dtypes:
            cases = cases_of(op, check, dtype)
            for case in random.sample(cases, most) if most and most < len(cases) else cases:
                outcome.cases += 1
                try:
                    used_table, reasons = run(op, case, backend)
                except AssertionError as error:
                    outcome.mismatches.append(f"{describe(case)}: {error}")
                    continue
                outcome.used_table |= used_table
                outcome.off_device += [f"{reason} {describe(case)}" for reason in reasons[:1]]
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("entries", nargs="*", default=["*"], help="names, with wildcards")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--checks", default=",".join(CHECKS))
    parser.add_argument("--dtypes", default="main", help="'main', 'all' or names")
    parser.add_argument("--most", type=int, help="cases for each entry, check and dtype")
    options = parser.parse_args()

    totals = collections.defaultdict(collections.Counter)
    for name, op in ENTRIES.items():
        if not matches(name, options.entries):
            continue
        dtypes = {"main": [main_dtype(op)], "all": DTYPES}.get(options.dtypes)
        dtypes = dtypes or [getattr(torch, each) for each in options.dtypes.split(",")]
        for check in options.checks.split(","):
            outcome = run_entry(op, check, dtypes, options.backend, options.most)
            if outcome.cases:
                totals[check].update({outcome.status: 1, "cases": outcome.cases})
                notes = outcome.mismatches or outcome.off_device
                note = (
                    f"{len(notes)} of {outcome.cases}: {' '.join(notes[0].split())}"
                    if notes
                    else ""
                )
                print(f"{outcome.status:7}{name} {check} {note}", flush=True)
    for check, counts in totals.items():
        print(f"{check}: " + ", ".join(f"{count} {status}" for status, count in counts.items()))
    return any(counts["WRONG"] for counts in totals.values())


if __name__ == "__main__":
    sys.exit(main())
