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


@pytest.mark.parametrize("backend", ["cpu", "vulkan"])
def test_compiled_results_are_pytorchs(backend):
    assert differences("compiled.py", "--backend", backend) == {}


def test_it_is_the_default_only_without_pytorch():
    source = "import vkcompile; vkcompile.install(); import torch; print(torch.__version__)"
    assert "vkcompile" not in python(source)[0]
    # With no site-packages, NumPy is absent too.
    work = "; print(torch.compile(lambda x: x * 2, backend='cpu')(torch.tensor([1.5])).item())"
    assert output_of(sys.executable, "-S", "-c", source + work).split()[1:] == ["3.0"]


@pytest.mark.parametrize(
    "source, named",
    [
        ("torch.fft.rfft", "torch.fft.rfft"),
        ("torch.ones(1).to_sparse()", "Tensor.to_sparse"),
        ("import torch.distributed", "torch.distributed"),
        ("from torch import vmap", "torch.vmap"),
        ("torch.ones(1, device='cuda')", "'cuda'"),
        ("torch.ones(1).to('cuda')", "'cuda'"),
        ("torch.linalg.matrix_norm(torch.eye(2), 2)", "singular values"),
    ],
)
def test_what_is_missing_is_named(source, named):
    start = "import vkcompile; vkcompile.install(torch='builtin'); import torch; "
    done = subprocess.run([sys.executable, "-c", start + source], capture_output=True, text=True)
    message = done.stderr.splitlines()[-1]
    assert named in message and "built-in subset" in message


def test_it_does_not_replace_a_torch_that_is_in_use():
    source = "import sys, vkcompile; sys.modules['torch'] = sys; vkcompile.install(torch='builtin')"
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert "once PyTorch has been imported" in done.stderr
