"""Files go both ways between the built-in torch and the real PyTorch and safetensors."""

import json
import random
import subprocess
import sys

import pytest
import safetensors.torch
import torch

DTYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64".split()


def run_built_in(folder, source):
    (folder / "program.py").write_text(f"import sys\nsys.modules['numpy'] = None\n{source}")
    command = [sys.executable, "-m", "vkcompile", "run", "--torch", "builtin", "program.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def random_tensors():
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    shapes = [[], [0], [2, 0], [1], [5], [3, 2], [2, 1, 3]]
    return {
        f"{name}.é{index}": (torch.rand(shape, generator=generator) * 99).to(getattr(torch, name))
        for name in DTYPES
        for index, shape in enumerate(rng.sample(shapes, 3))
    }


def test_safetensors_come_back_byte_for_byte(tmp_path):
    safetensors.torch.save_file(random_tensors(), tmp_path / "in", {"format": "pt"})
    lines = run_built_in(
        tmp_path,
        """
from safetensors import safe_open
from safetensors.torch import load, load_file, save, save_file

with safe_open("in", framework="pt", device="cpu") as file:
    save_file(load(save(load_file("in"))), "out", file.metadata())
    print({key: file.get_tensor(key).tolist() for key in file.keys()})
""",
    )
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
    assert lines == [str({key: value.tolist() for key, value in sorted(random_tensors().items())})]


def test_tied_and_transposed_weights_go_through_safetensors(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3))
    model[1].weight = model[0].weight
    safetensors.torch.save_model(model, tmp_path / "in")
    run_built_in(
        tmp_path,
        """
from torch import nn
from safetensors.torch import load_model, save_file, save_model

model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3))
model[1].weight = model[0].weight
load_model(model, "in")
save_model(model, "out")
save_file({"t": model[0].weight.T}, "transposed")
""",
    )
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()
    assert torch.equal(safetensors.torch.load_file(tmp_path / "transposed")["t"], model[0].weight.T)


def test_checkpoints_go_both_ways(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.arange(8.0).view(4, 2)).exp().sum().backward()
    optimizer.step()
    whole = torch.arange(24.0).view(2, 3, 4)
    whole.note = model[0].weight.note = "kept"
    checkpoint = {
        "whole": whole,
        "model": model.state_dict(),
        "state": optimizer.state_dict()["state"],
        "tensors": [random_tensors(), whole.mT, whole[1, :, ::2], whole[0, 0].expand(2, 4)],
        "twice": [model[0].weight] * 2,
    }
    others = {"groups": optimizer.state_dict()["param_groups"], "text": "é", "bytes": b"\xff"}
    others |= {"dtype": torch.bfloat16, "size": whole.shape, "device": whole.device, "set": {1}}
    torch.save([checkpoint, others], tmp_path / "in")
    run_built_in(tmp_path, "import torch\ntorch.save(torch.load('in', map_location='cpu'), 'out')")
    loaded, loaded_others = torch.load(tmp_path / "out", weights_only=True)
    torch.testing.assert_close(loaded, checkpoint, rtol=0, atol=0)
    assert loaded_others == others and loaded["model"]._metadata == checkpoint["model"]._metadata
    assert loaded["whole"].note == loaded["twice"][0].note == "kept"
    assert loaded["twice"][0] is loaded["twice"][1]
    assert type(loaded["twice"][0]) is torch.nn.Parameter and loaded["twice"][0].requires_grad


def with_header(header, data=b"\0" * 8):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype="F32", shape=(2,), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


DAMAGED = [
    (b"", "it has 0 bytes"),
    (b"<!DOCTYPE html><html>", "does not start with a header"),
    (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    (b"PK\x03\x04" + b"\x08" * 40, "use torch.load"),
    (with_header(b"{\xff"), "not JSON"),
    (with_header(b"[" * 100_000), "not JSON"),
    (with_header([]), "not a JSON object"),
    (with_header({"w": 3}), "'w' lacks a valid"),
    (with_header({"w": entry(shape=[-2])}), "'w' lacks a valid"),
    (with_header({"w": entry(offsets=[8, 0])}), "'w' has the offsets"),
    (with_header({"w": entry(shape=[2**60])}), "'w' has 8 bytes for F32"),
    (with_header({"w": entry("F8_E4M3", [8])}), "built-in subset"),
    (with_header({"v": entry(), "w": entry()}), "'w' starts at byte 0"),
    (with_header({"w": entry()})[:-1], "its header needs"),
]
PRINT_ERRORS = """
import torch
from safetensors.torch import load_file, save_file

for call in {calls!r}:
    try:
        print(repr(eval(call)).replace("\\n", " "))
    except Exception as error:
        print(type(error).__name__, error)
"""


def assert_outcomes(folder, wanted):
    lines = run_built_in(folder, PRINT_ERRORS.format(calls=list(wanted)))
    for line, (call, parts) in zip(lines, wanted.items(), strict=True):
        assert all(part in line for part in parts), (call, line)


def test_a_damaged_safetensors_file_is_refused_with_its_name_and_the_cause(tmp_path):
    wanted = {"load_file('absent')": ["FileNotFoundError", "absent"]}
    for index, (content, cause) in enumerate(DAMAGED):
        (tmp_path / f"file{index}").write_bytes(content)
        wanted[f"load_file('file{index}')"] = ["SafetensorError", f"file{index}", cause]
        if cause != "built-in subset":
            with pytest.raises(safetensors.SafetensorError):
                safetensors.torch.load(content)
    assert_outcomes(tmp_path, wanted)


def test_refusals_name_the_cause_and_spoil_no_file(tmp_path):
    torch.save({"w": torch.ones(50)}, tmp_path / "good")
    torch.save(torch.nn.Linear(1, 1), tmp_path / "module")
    good = (tmp_path / "good").read_bytes()
    (tmp_path / "cut").write_bytes(good[:-40])
    (tmp_path / "flipped").write_bytes(good.replace(b"\0\0\x80\x3f" * 50, b"\0" * 200))
    assert_outcomes(
        tmp_path,
        {
            "torch.load('cut')": ["RuntimeError", "cut", "damaged"],
            "torch.load('flipped')": ["RuntimeError", "flipped", "CRC"],
            "torch.load('module')": ["UnpicklingError", "Linear", "weights_only=False"],
            "torch.save(lambda: 1, 'good')": ["Error", "lambda"],
            "save_file({'w': [1]}, 'good')": ["ValueError", "list", "'w'"],
            "save_file({}, 'good', {'step': 1})": ["TypeError", "metadata"],
            "torch.save(torch.nn.Conv1d(1, 2, 3), 'own')": ["None"],
            "torch.load('own', weights_only=False)": ["Conv1d(1, 2, kernel_size=(3,)"],
            "torch.nn.CTCLoss": ["AttributeError", "torch.nn.CTCLoss", "built-in subset"],
            "torch.nn.functional.ctc_loss": ["torch.nn.functional.ctc_loss", "built-in subset"],
            "torch.nn.ReLU().share_memory": ["Module.share_memory", "built-in subset"],
            "torch.optim.LBFGS": ["torch.optim.LBFGS", "built-in subset"],
            "torch.nn.LSTM(2, 2, proj_size=1)": ["proj_size", "built-in subset"],
        },
    )
    assert (tmp_path / "good").read_bytes() == good
