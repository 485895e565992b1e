"""What `compile` accepts, and what it gives back."""

import asyncio
import copy
import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import vkcompile
from oracle import observed, report
from torch import nn

compile = functools.partial(vkcompile.compile, backend="cpu")


def test_methods_of_every_kind():
    class Shifts:
        @compile
        def one(self, x):
            """Adds one."""
            return x + 1

        @staticmethod
        @compile
        def two(x):
            return x + 2

        @classmethod
        @compile
        def three(cls, x):
            return cls().one(cls.two(x))

    x = torch.zeros(1)
    assert [Shifts().one(x).item(), Shifts.two(x).item(), Shifts.three(x).item()] == [1, 2, 3]
    assert (Shifts.one.__name__, Shifts.one.__doc__) == ("one", "Adds one.")


def test_callables_that_are_not_plain_functions():
    async def later(x):
        await asyncio.sleep(0)
        return x * 2

    def stream(x):
        yield x + 1

    x = torch.ones(2)
    assert observed(compile(torch.sin)(x)) == observed(x.sin())
    assert observed(compile(functools.partial(torch.add, x))(x)) == observed(x + x)
    assert observed(asyncio.run(compile(later)(x))) == observed(x * 2)
    assert observed(list(compile(stream)(x))) == observed([x + 1])


def test_compiled_module_is_the_module():
    module, x = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), torch.ones(2)
    compiled = compile(module).eval()
    assert not module.training
    assert list(compiled.state_dict()) == list(module.state_dict())
    assert next(compiled.parameters()) is module[0].weight
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert observed(twin(x)) == observed(module(x))
        assert next(twin.parameters()) is not module[0].weight


@pytest.mark.parametrize(("dynamic", "graphs"), [(None, 2), (True, 1), (False, 5)])
def test_dynamic(dynamic, graphs):
    vkcompile.reset()
    fn = compile(lambda x: x.cos()[1:].sum() * len(x), dynamic=dynamic)
    for size in range(3, 8):
        x = torch.randn(size)
        assert observed(fn(x)) == observed(x.cos()[1:].sum() * size)
    assert len(report()["graphs"]) == graphs


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="not int"):
        compile(3)
    with pytest.raises(ValueError, match="'metal'.*vulkan"):
        vkcompile.compile(abs, backend="metal")


def python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_vulkan_with_no_driver_says_what_to_install():
    program = "import vkcompile; vkcompile.compile(abs, backend='vulkan')"
    assert "mesa-vulkan-drivers" in python("-c", program, VK_DRIVER_FILES=os.devnull).stderr


def test_demo():
    output = python(Path(__file__).parents[2] / "examples" / "gpt_demo.py").stdout
    assert "log.append(x.abs().max().item())" in output
    assert "token == end" in output
    assert "Host ops: 0\n" in output
    assert "Same tokens as eager: True\n" in output
    assert float(output.rpartition("Largest difference from eager:")[2]) < 1e-4


def test_report_survives_a_very_long_integer():
    vkcompile.reset()
    namespace = {}
    exec(f"def fn(x): return x.sum().item() < 0x{'f' * 5000} or None", namespace)
    assert compile(namespace["fn"])(torch.ones(1))
    assert len(report()["breaks"]) == len(report()["torch_compile"]) == 1


def test_tensor_on_another_device_is_named():
    vkcompile.reset()
    assert compile(lambda x: x + 1)(torch.ones(1, device="meta")).is_meta
    assert "torch.float32 on meta" in report()["breaks"][0]["reason"]
