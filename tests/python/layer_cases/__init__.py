"""Cases that run under real PyTorch and under the built-in torch, and give plain data.

They need neither pytest nor NumPy. A case takes `compile`, which it applies to whatever should be
one graph, and returns anything that `plain` can turn into JSON.
"""

import random
import warnings

import torch

from layer_cases import errors, layers, modules, printing, training, values

GROUPS = {
    "layers": layers.CASES,
    "training": training.CASES,
    "modules": modules.CASES,
    "errors": errors.CASES,
    "printing": printing.CASES,
}


def run(case, compile=lambda function: function):
    values.numbers = random.Random(0)
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return values.plain(case(compile))
