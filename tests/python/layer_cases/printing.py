"""A seeded property test: any tensor, under any options, prints as in PyTorch."""

import functools
import math
import random

import torch

DTYPES = "float32 float32 float32 float64 float16 bfloat16 int64 int32 uint8 bool".split()
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan]
OPTIONS = {
    "precision": [0, 1, 7],
    "threshold": [0, 10, 50],
    "edgeitems": [0, 1, 2, 4],
    "linewidth": [1, 30, 45, 120],
    "profile": ["short", "full"],
    "sci_mode": [True, False],
}


def random_tensor(rng):
    dtype = getattr(torch, rng.choice(DTYPES))
    shape = [rng.choice([0, *[1, 2, 3, 7, 9] * 5]) for _ in range(rng.randrange(4))]
    shape = rng.choice([shape] * 8 + [[rng.randrange(10, 40)], [1001]])
    scale, spread = 10.0 ** rng.choice([-6, -3, 0, 0, 0, 1, 3, 9]), rng.choice([0, 0, 4])
    is_whole, rarity = rng.random() < 0.3, rng.choice([0, 0, 0.2, 1])

    def number():
        if not dtype.is_floating_point:
            return rng.randrange(0 if dtype is torch.uint8 else -200, 200) * rng.randrange(2)
        value = rng.choice([-1, 1, 1]) * rng.uniform(0.1, 1) * scale * 10 ** rng.uniform(0, spread)
        return rng.choice(SPECIAL) if rng.random() < rarity else round(value, 0 if is_whole else 20)

    wide = torch.float64 if dtype.is_floating_point else torch.int64
    tensor = torch.tensor([number() for _ in range(math.prod(shape))], dtype=wide).view(shape)
    return tensor.to(dtype).detach().requires_grad_(dtype.is_floating_point and rng.random() < 0.3)


def texts(seed, compile):
    rng, found = random.Random(seed), []
    for _ in range(40):
        options = {name: rng.choice(some) for name, some in OPTIONS.items() if rng.random() < 0.2}
        torch.set_printoptions(**options)
        try:
            found.append(repr(random_tensor(rng)))
        finally:
            torch.set_printoptions(profile="default")
    return found


def histories(compile):
    leaf = torch.ones(2, 2, requires_grad=True)
    results = [leaf + 1, leaf * leaf, leaf.sum(), leaf.relu(), leaf.view(4), leaf.mean()]
    return [repr(result) for result in results], f"{leaf.sum():.2f} {leaf}"


CASES = {f"seed {seed}": functools.partial(texts, seed) for seed in range(8)}
CASES["histories"] = histories
