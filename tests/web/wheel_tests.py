"""The wheels in Pyodide, against real PyTorch and the native build. `./dev test-web` runs these."""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
sys.path.insert(0, str(TESTS / "python"))

from test_builtin_torch import agree  # noqa: E402

TRAINING = "web/programs/training.py"


@pytest.fixture(params=["313", "314"])
def python(request):
    return request.param


def run(*command, cwd=TESTS, **env):
    return subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=900
    )


def in_pyodide(python, *args, **options):
    return run("node", TESTS / "web/pyodide.mjs", *args, PYTHON=python, **options)


def natively(*args, **options):
    return run(sys.executable, "-m", "vkcompile", *args, **options)


def printed(process):
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


@functools.cache
def with_pytorch(program):
    return printed(run(sys.executable, program, TORCH_COMPILE_DISABLE="1"))


def assert_as_pytorch(process, program):
    got, want = printed(process), with_pytorch(program)
    assert {name: got[name] for name in want if not agree(got[name], want[name])} == {}


def test_the_wheel_is_under_3_mb(python):
    [wheel] = (TESTS.parent / "dist").glob(f"*cp{python}*wasm32.whl")
    assert wheel.stat().st_size < 3e6


@pytest.mark.parametrize(
    "without, said",
    [
        ("", "using WebGPU"),
        ("webgpu", "CPU device, since this browser offers no WebGPU"),
        ("jspi", "CPU device, since Python cannot wait for the GPU"),
    ],
)
def test_auto_picks_a_device_and_gives_pytorchs_results(python, without, said):
    process = in_pyodide(python, "run", TRAINING, WITHOUT=without)
    assert_as_pytorch(process, TRAINING)
    assert said in process.stderr


@pytest.mark.parametrize("backend, said", [("webgpu", "no WebGPU"), ("vulkan", 'use "webgpu"')])
def test_a_missing_backend_is_an_error(backend, said):
    process = in_pyodide("313", "run", "--backend", backend, TRAINING, WITHOUT="webgpu")
    assert process.returncode == 2
    assert said in process.stderr


def test_gradients_are_pytorchs(python):
    program = "python/builtin_programs/gradients.py"
    assert_as_pytorch(in_pyodide(python, "run", program), program)


def test_the_language_programs_do_as_in_plain_python(python):
    faults = printed(in_pyodide(python, "run", "web/programs/language.py"))
    assert len(faults) > 20
    if python == "314":  # annotations are computed on demand there, which is a break
        for name in "decorators_and_annotations", "signatures":
            assert all(" call to annot" in r or "`__annotations__`" in r for r in faults.pop(name))
    assert {name: fault for name, fault in faults.items() if fault} == {}


def test_breaks_and_kernels_are_those_of_the_native_build(python, tmp_path):
    shutil.copy(TESTS / TRAINING, tmp_path)
    shutil.copy(TESTS / "python/builtin_programs/observe.py", tmp_path)

    def outcome(start):
        options = ["--torch", "builtin", "--backend", "cpu", "-o"]
        printed(start("emit", *options, "kernels", "training.py", cwd=tmp_path))
        printed(start("explain", "--format=json", *options, "report", "training.py", cwd=tmp_path))
        files = [*tmp_path.glob("kernels/*.spv"), *tmp_path.glob("kernels/*.wgsl")]
        kernels = {path.name: path.read_bytes() for path in files}
        shutil.rmtree(tmp_path / "kernels")
        breaks = json.loads((tmp_path / "report").read_text())["breaks"]
        return [(each["id"], each["line"], each["reason"]) for each in breaks], kernels

    breaks, kernels = outcome(natively)
    assert breaks and {Path(name).suffix for name in kernels} == {".spv", ".wgsl"}
    assert outcome(functools.partial(in_pyodide, python)) == (breaks, kernels)
