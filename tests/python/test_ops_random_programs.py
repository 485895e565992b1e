"""Seeded random programs of views, writes and mixed dtypes, against eager."""

import random

import pytest
import torch
from op_oracle import INPUTS, compare, report

STARTS = [
    "x",
    "xt",
    "gaps",
    "cube",
    "img_cl",
    "row",
    "col",
    "one",
    "i",
    "i8",
    "u8",
    "mask",
    "double",
]


def random_statement(rng, scope, name):
    """Return a statement over the tensors of `scope`. Eager may well refuse it."""
    a, b = rng.choices(list(scope), k=2)
    rank = scope[a].dim()
    axis = rng.randrange(max(rank, 1))
    other = rng.choice([b, b, "2", "0.5", "True"])
    subscript = ", ".join(rng.choices([":", "1:", "::2", ":-1", "0", "-1", "None"], k=rank or 1))
    views = [
        f"{a}[{subscript}]",
        f"{a}.permute({rng.sample(range(rank), rank)})",
        f"{a}.reshape({rng.choice([-1, (2, -1), (-1, 3), (2, -1, 2)])})",
        f"{a}.unsqueeze({axis}).squeeze()",
        f"{a}.chunk(2, {axis})[-1]",
        f"{a}.contiguous()",
        f"{a}.detach()",
    ]
    values = [
        f"{a} {rng.choice(['+', '-', '*', '<', '=='])} {other}",
        f"{a}.expand(2, *{a}.shape) + 1",
        f"torch.where({a} > 0, {a}, {other})",
        f"{a}.amax({axis}, keepdim={rng.random() < 0.5})",
        f"{a}.to({rng.choice(['torch.float32', 'torch.float64', 'torch.bool'])})",
        f"torch.cat([{a}, {b}], {axis})",
        f"{a}[{':, ' * axis}[0, -1]]",
        f"{a}.flip({axis})",
        f"{a}.clone()",
    ]
    writes = [
        f"{a} {rng.choice(['+=', '-=', '*='])} {other}",
        f"{a}[{subscript}] = {other}",
        f"{a}[{a} > 1] = 0",
        f"{a}.copy_({b})",
    ]
    kind = rng.choice([views, values, writes])
    return rng.choice(kind) if kind is writes else f"{name} = {rng.choice(kind)}"


def random_program(seed, length=12):
    rng = random.Random(seed)
    scope = {name: INPUTS[name]() for name in rng.sample(STARTS, 3)}
    statements = []
    while len(statements) < length:
        statement = random_statement(rng, scope, f"t{len(statements)}")
        try:
            exec(statement, {"torch": torch}, scope)
        except (RuntimeError, IndexError, TypeError):
            continue
        statements.append(statement)
    return "\n".join([*statements, ", ".join(scope)])


@pytest.mark.parametrize(("backend", "count"), [("cpu", 150), ("eager", 50), ("vulkan", 10)])
def test_random_programs_match_eager(backend, count):
    for seed in range(count):
        program = random_program(seed)
        try:
            compare(program, backend, tolerance=1e-4)
            assert report()["graphs"]
        except AssertionError as error:
            error.add_note(f"seed {seed}:\n{program}")
            raise


ENTRIES = (
    ":  1:  :-1  ::2  3:1  0  -1  None  ...  [1,0]  idx%2  idx[:,None]%2  at-1  [[0],[1]]".split()
)


@pytest.mark.parametrize("seed", range(4))
def test_random_subscripts_match_eager(seed):
    rng = random.Random(seed)
    for _ in range(100):
        tensor = rng.choice(["img", "img_cl", "xt", "gaps", "cube"])
        place = f"{tensor}[{', '.join(rng.choices(ENTRIES, k=rng.randint(1, 4)))}]"
        program = rng.choice([place, f"{place} = 3", f"{place} = -{place}", f"{place} *= 2"])
        try:
            compare(program, "cpu")
        except AssertionError as error:
            error.add_note(program)
            raise
