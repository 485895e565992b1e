"""Prints what each case of a program gives, as JSON, under whichever torch is in use."""

import json
import traceback
import warnings

import torch


def plain(value):
    if isinstance(value, torch.Tensor):
        facts = value.dtype, list(value.shape), value.requires_grad
        return [str(facts), value.detach().flatten().tolist()]
    if isinstance(value, (list, tuple)):
        return [type(value).__name__, *map(plain, value)]
    return value if isinstance(value, (bool, int, float, str, type(None))) else repr(value)


def outcome(case):
    try:
        return plain(case())
    except Exception as error:
        traceback.print_exc()
        return f"raises {type(error).__name__}"


def observe(cases):
    warnings.simplefilter("ignore")
    print(json.dumps({name: outcome(case) for name, case in cases.items()}))
