"""Runs the cases in `layer_cases` under the built-in torch, and compares them with PyTorch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import layer_cases
import pytest
from layer_cases.values import difference

COMPILED = ("layers", "training", "modules")
GROUPS = {"uncompiled": tuple(layer_cases.GROUPS), "cpu": COMPILED, "vulkan": COMPILED}


def built_in_results(backend, group):
    main = Path(layer_cases.__file__).with_name("__main__.py")
    command = [sys.executable, "-m", "vkcompile", "run", "--torch", "builtin", main, backend, group]
    path = os.pathsep.join([str(main.parents[1]), os.environ.get("PYTHONPATH", "")])
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return {line["name"]: line for line in map(json.loads, done.stdout.splitlines())}


@pytest.mark.parametrize(
    ("backend", "group"), [(backend, group) for backend in GROUPS for group in GROUPS[backend]]
)
def test_cases_give_what_pytorch_gives(backend, group):
    results, faults = built_in_results(backend, group), []
    for name, case in layer_cases.GROUPS[group].items():
        got = results[name]
        if fault := got.get("error") or difference(got["result"], layer_cases.run(case)):
            faults.append(f"{name}: {fault}")
    assert not faults, "\n\n".join(faults)
