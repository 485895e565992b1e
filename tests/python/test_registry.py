"""Every kind of break, with the two examples that its page shows."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
import vkcompile
from cli_harness import vkcompile as cli
from report_harness import ids, report_of
from vkcompile import _engine

PAGES = _engine.break_pages()


def examples(id):
    for source in re.findall(r"```python\n(.*?)```", PAGES[id], re.S):
        sys.modules.pop("colorsys", None)  # one example is about importing it
        namespace = {"torch": torch, "vkcompile": vkcompile, "__name__": "example"}
        exec(source, namespace)
        yield namespace["f"]


@pytest.mark.parametrize("id", PAGES)
def test_the_example_breaks_and_the_fixed_one_does_not(id):
    broken, fixed = map(report_of, examples(id))
    assert id in ids(broken)
    assert (fixed["breaks"], fixed["uncompiled"], len(fixed["graphs"])) == ([], [], 1)


def test_ids_are_stable():
    names = """BranchOnTensor TensorToPython DataDependentShape UnknownTensorOp UnusualTensor
        TorchModeActive AutogradCall OperationRaises Requested OpaqueCall InputOutput
        OpaqueIterator OpaqueObject FrameInspection ClassDefinition Import TooDeep Disabled
        Coroutine StepUnsupported SkipFrame EngineBug""".split()
    assert [_engine.BREAK_KINDS[name] for name in names] == list(range(1, len(names) + 1))
    assert list(PAGES) == [f"VK{number:04}" for number in range(1, len(PAGES) + 1)]


def test_torchdynamo_has_the_ids_that_are_cited():
    theirs = Path(torch.__file__).parent / "_dynamo/graph_break_registry.json"
    cited = set(re.findall(r"GB\d{4}", "".join(PAGES.values())))
    assert cited and cited <= json.loads(theirs.read_text("utf-8")).keys()


def test_the_manual_is_up_to_date():
    root = Path(__file__).parents[2]
    assert (root / "docs/breaks.md").read_text("utf-8") == cli(root, "doc", "--all").stdout
