"""Runs a line of PyTorch compiled and uncompiled, and compares all that can be observed."""

import ast
import json
import math
import warnings

import torch
import torch.nn.functional as F
import vkcompile

BACKENDS = ["cpu", "vulkan", "eager"]
TOLERANCES = {torch.float16: 4e-3, torch.bfloat16: 3e-2, torch.float32: 1e-4, torch.float64: 1e-9}


def real(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype)


def channels_last(tensor):
    return tensor.contiguous(memory_format=torch.channels_last)


# The tensors that a row may name. Each run gets its own.
INPUTS = {
    "x": lambda: real(4, 6),
    "y": lambda: real(4, 6),
    "xt": lambda: real(6, 4).t(),
    "gaps": lambda: real(8, 13)[::2, 1::2],
    "wide": lambda: real(1, 6).expand(4, 6),
    "pos": lambda: real(4, 6).abs() + 0.1,
    "odd": lambda: torch.tensor([0.0, -0.0, 0.5, -2.5, 90, math.inf, -math.inf, math.nan]),
    "row": lambda: real(6),
    "col": lambda: real(4, 1),
    "one": lambda: real(),
    "none": lambda: real(0, 6),
    "cube": lambda: real(3, 4, 6),
    "w": lambda: real(5, 6),
    "bias": lambda: real(5),
    "img": lambda: real(2, 4, 6, 6),
    "img_cl": lambda: channels_last(real(2, 4, 6, 6)),
    "kernel": lambda: real(6, 4, 3, 3),
    "chan": lambda: real(4),
    "spread": lambda: real(4).abs() + 0.5,
    "half": lambda: real(4, 6, dtype=torch.float16),
    "brain": lambda: real(4, 6, dtype=torch.bfloat16),
    "double": lambda: real(4, 6, dtype=torch.float64),
    "i": lambda: torch.randint(-20, 20, (4, 6)),
    "big": lambda: torch.randint(-(2**60), 2**60, (4, 6)),
    "i32": lambda: torch.randint(1, 9, (4, 6), dtype=torch.int32),
    "i8": lambda: torch.randint(-128, 128, (4, 6), dtype=torch.int8),
    "u8": lambda: torch.randint(0, 256, (4, 6), dtype=torch.uint8),
    "mask": lambda: real(4, 6) > 0,
    "idx": lambda: torch.tensor([2, 0, 3]),
    "labels": lambda: torch.tensor([5, 0, 2, 2]),
    "at": lambda: torch.tensor(2),
    "param": lambda: torch.nn.Parameter(real(4, 6)),
}


def function_of(source):
    """Make `def row(inputs...)` from statements, of which the last is the result."""
    tree = ast.parse(source)
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & set(INPUTS))
    last = tree.body[-1]
    if isinstance(last, ast.Expr):
        tree.body[-1] = ast.Return(last.value)
    body = "".join(f"    {line}\n" for line in ast.unparse(tree).splitlines())
    scope = {"torch": torch, "F": F, "inf": math.inf}
    exec(f"def row({', '.join(names)}):\n{body}", scope)
    return scope["row"], [INPUTS[name] for name in names]


def flatten(value):
    if isinstance(value, tuple | list):
        return [type(value)] + [leaf for item in value for leaf in flatten(item)]
    return [value]


def observe(function, makers, seed):
    """Return the leaves of the result or the error, then the inputs and the global state."""
    torch.manual_seed(seed)
    inputs = [make() for make in makers]
    versions = [tensor._version for tensor in inputs]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*inputs)
        except Exception as error:
            result = f"raised {type(error).__name__}: {error}"
    bumped = [tensor._version != before for tensor, before in zip(inputs, versions, strict=True)]
    state = [torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), torch.rand(1).item()]
    return flatten([result, inputs, bumped, state, [str(each.message) for each in caught]])


def layout(tensor, earlier):
    """Describe a tensor, with the first of the `earlier` ones that it is or shares memory with."""
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return {
        "strides": strides if tensor.numel() else None,
        "requires_grad": tensor.requires_grad,
        "is": [tensor is other for other in earlier],
        "aliases": [torch._C._is_alias_of(tensor, other) for other in earlier],
    }


def assert_same(got, want, tolerance=None):
    assert [type(leaf) for leaf in got] == [type(leaf) for leaf in want], (got, want)
    got_tensors, want_tensors = [], []
    for mine, theirs in zip(got, want, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert mine == theirs, (mine, theirs)
            continue
        slack = tolerance or TOLERANCES.get(theirs.dtype, 0)
        torch.testing.assert_close(mine, theirs, rtol=slack, atol=slack, equal_nan=True)
        layouts = layout(mine, got_tensors), layout(theirs, want_tensors)
        assert layouts[0] == layouts[1], (len(got_tensors), layouts)
        got_tensors.append(mine)
        want_tensors.append(theirs)


def report():
    return json.loads(vkcompile.report().to_json())


def host_ops():
    return [op["name"] for graph in report()["graphs"] for op in graph["host_ops"]]


def compare(source, backend, tolerance=None):
    """Check a traced call and a cached one against eager, and return what eager gave first."""
    function, makers = function_of(source)
    vkcompile.reset()
    compiled = vkcompile.compile(function, backend=backend)
    for seed in (1, 0):
        want = observe(function, makers, seed)
        assert_same(observe(compiled, makers, seed), want, tolerance)
    return want[1]


def assert_captured(source, backend, tolerance=None):
    """As `compare`, for code that runs with no error, no break and no help from PyTorch."""
    first = compare(source, backend, tolerance)
    assert not isinstance(first, str), first
    assert_on_device()


def assert_on_device():
    reasons = [entry["reason"] for entry in report()["breaks"]]
    assert not reasons, reasons
    assert not host_ops(), report()["graphs"]
    assert not any(graph.get("host_reason") for graph in report()["graphs"])
