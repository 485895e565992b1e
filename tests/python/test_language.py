"""Each program does what it does in plain Python, wherever a break falls."""

import inspect

import programs
import pytest
import torch
import vkcompile
from oracle import observed, reasons, report
from programs import classes, containers, control_flow, functions, library, modules
from vkcompile import _engine

PROGRAMS = [
    pytest.param(program, id=name)
    for module in (functions, classes, containers, control_flow, library, modules)
    for name, program in vars(module).items()
    if inspect.isfunction(program)
    and program.__code__.co_varnames[: program.__code__.co_argcount] == ("x",)
]


def check(program):
    vkcompile.reset()
    compiled = vkcompile.compile(program, backend="eager")
    for shift in (0.0, 1.5):
        x = torch.arange(6.0).reshape(2, 3) - shift
        assert observed(compiled(x.clone())) == observed(program(x))
    engine_bug = f"VK{_engine.BREAK_KINDS['EngineBug']:04}"
    assert [entry["reason"] for entry in report()["breaks"] if entry["id"] == engine_bug] == []


@pytest.mark.parametrize("program", PROGRAMS)
def test_whole(program):
    check(program)
    if not getattr(program, "has_breaks", False):
        assert reasons() == []
        assert report()["recompiles"] == []


@pytest.mark.parametrize("program", PROGRAMS)
def test_with_breaks(program, monkeypatch):
    monkeypatch.setattr(programs.step, "__code__", (lambda: step_break()).__code__)  # noqa: F821
    monkeypatch.setattr(programs, "step_break", vkcompile.graph_break, raising=False)
    check(program)
    if not getattr(program, "has_breaks", False):
        assert [reason for reason in reasons() if "graph_break" not in reason] == []


@pytest.mark.parametrize("interval", [1, 2, 7, 61])
@pytest.mark.parametrize("program", PROGRAMS)
def test_with_a_break_every_few_instructions(program, interval):
    _engine.set_stress_interval(interval)
    try:
        check(program)
    finally:
        _engine.set_stress_interval(-1)
