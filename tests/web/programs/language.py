"""Prints the language programs that differ from plain Python, whole or with frequent breaks."""

import inspect
import json
import sys

sys.path.insert(0, "python")

import torch
import vkcompile
from oracle import observed, reasons
from programs import classes, containers, control_flow, functions, library
from vkcompile import _engine


def fault(program, interval):
    vkcompile.reset()
    _engine.set_stress_interval(interval)
    x = torch.arange(6.0).reshape(2, 3) - 1.5
    got, wanted = vkcompile.compile(program, backend="cpu")(x.clone()), program(x)
    if observed(got) != observed(wanted):
        return [repr(pair) for pair in zip(got, wanted) if observed(pair[0]) != observed(pair[1])]
    return interval < 0 and not getattr(program, "has_breaks", False) and reasons()


faults = {}
for module in (functions, classes, containers, control_flow, library):
    for name, program in vars(module).items():
        if inspect.isfunction(program) and list(inspect.signature(program).parameters) == ["x"]:
            faults[name] = fault(program, -1) or fault(program, 7)
print(json.dumps(faults))
