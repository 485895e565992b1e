"""The built-in torch, in processes of its own, against real PyTorch."""

import functools
import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "builtin_programs"
RUN = [sys.executable, "-m", "vkcompile", "run", "--torch", "builtin"]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def python(source):
    return output_of(sys.executable, "-c", source).split()


def agree(got, want):
    if type(got) is list and type(want) is list:
        return len(got) == len(want) and all(map(agree, got, want))
    if type(got) is float and type(want) is float:
        is_close = math.isclose(got, want, rel_tol=2e-4, abs_tol=2e-5)
        return is_close or (math.isnan(got) and math.isnan(want))
    return type(got) is type(want) and got == want


@functools.cache
def with_pytorch(program):
    return json.loads(output_of(sys.executable, PROGRAMS / program))


def differences(program, *options):
    got, want = json.loads(output_of(*RUN, *options, PROGRAMS / program)), with_pytorch(program)
    assert got.keys() == want.keys()
    return {name: (got[name], want[name]) for name in want if not agree(got[name], want[name])}


@pytest.mark.parametrize("program", ["tensors.py", "gradients.py"])
def test_eager_results_are_pytorchs(program):
    assert differences(program) == {}
