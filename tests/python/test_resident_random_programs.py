"""Random programs of views, writes, host ops and compiled steps, on resident and plain tensors."""

import random

import pytest
import torch
import vkcompile
from resident_harness import assert_same, on_each_device

# Every tensor is 4 by 4 and holds small whole numbers, so results are exact.
VIEWS = ["{a}.t()", "{a}.detach()", "{a}.data", "{a}[:]", "{a}[1:2].expand(4, 4).clone()"]
RESULTS = [
    "({a} + {b}) % 7",
    "({a} @ {b}) % 5",
    "torch.where({a} > {b}, {a}, 2.0)",
    "{a}.flip(0).contiguous()",
    "{a}.cummax(1).values",
    "torch.fmax({a}, {b})",
    "torch.cat([{a}[:1], {b}[1:]])",
    "{a}.clone().cpu()",
    "torch.tensor({a}.tolist())",
    "torch.from_numpy({a}.numpy())",
]
WRITES = [
    "{a}.add_({b}.clone()).remainder_(9)",
    "{a}[{i}] = {b}[{j}].clone()",
    "{a}[:, {i}] += 1",
    "{a}[{i}, {j}] = {b}[{j}, {i}].item()",
    "{a}[1:3, ::2].neg_()",
    "{a}.copy_({b}.clone())",
    "{a}[{a} > 3] = {i}",
    "{a}.diagonal().fill_({j})",
    "{a}[{i}].copysign_({b}[{j}] - 2.5)",
    "{a}.numpy()[{i}] = {j}",
    "torch.maximum({b}.clone(), {b}.t().clone(), out={a})",
]


def statement(rng):
    def tensor():
        return f"pool[{rng.randrange(5)}]"

    form = rng.choice(rng.choice([VIEWS, RESULTS, WRITES, WRITES]))
    text = form.format(a=tensor(), b=tensor(), i=rng.randrange(4), j=rng.randrange(4))
    return text if form in WRITES else f"{tensor()} = {text}"


def function_of(lines):
    scope = {"torch": torch}
    exec("def step(pool):\n" + "".join(f"    {line}\n" for line in lines), scope)
    return scope["step"]


@on_each_device
@pytest.mark.parametrize("seed", range(8))
def test_a_random_program(backend, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    block = torch.randint(0, 9, (3, 4, 4)).float()
    plain = [*block, block.view(-1)[6:22].view(4, 4), torch.ones(4, 4)]
    resident = [*vkcompile.to_device(plain[:4], backend=backend), plain[4].clone()]
    program = []
    for _ in range(10):
        lines = [statement(rng) for _ in range(rng.randint(1, 4))]
        way = rng.choice([None, None, backend, backend, "cpu", "eager"])
        program.append((way, lines))
        step = function_of(lines)
        step(plain)
        (vkcompile.compile(step, backend=way) if way else step)(resident)
    for got, wanted in zip(resident, plain):
        assert_same(got, wanted, atol=0, rtol=0, msg=lambda text: f"{text}\n{program}")
