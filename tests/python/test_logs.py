"""The records that TORCH_LOGS and set_logs ask for."""

import logging

import pytest
import torch
import vkcompile
from cli_harness import vkcompile as cli
from cli_harness import write
from report_harness import compiled, vector


@pytest.fixture
def records(monkeypatch):
    monkeypatch.delenv("TORCH_LOGS", raising=False)
    vkcompile.reset()
    found, handler = [], logging.Handler()
    handler.emit = lambda record: found.append(record.getMessage())
    logging.getLogger("torch._dynamo").addHandler(handler)
    yield found
    logging.getLogger("torch._dynamo").removeHandler(handler)
    torch._logging.set_logs()


def f(x):
    y = x.sin()
    return y * y.sum().tolist()


def test_a_break_is_logged_once_and_only_when_asked(records):
    compiled(f)(vector())
    assert records == []
    vkcompile.reset()
    torch._logging.set_logs(graph_breaks=True)
    for _ in range(3):
        compiled(f)(vector())
    [record] = records
    line = f.__code__.co_firstlineno + 2
    assert record.startswith(f"Graph break in user code at {__file__}:{line}\nGraph Break Reason: ")
    for label in ("\n  Explanation: ", "\n  Hint: ", "\nUser code traceback:\n"):
        assert label in record
    assert record.endswith("in f\n    return y * y.sum().tolist()\n               ^^^^^^^^^^^^^^^^")


@pytest.mark.parametrize(
    "topic, expected",
    [("recompiles", "float64"), ("guards", "x fits graph input 0"), ("graph_code", "sin")],
)
def test_the_other_topics(records, topic, expected):
    torch._logging.set_logs(**{topic: True})
    function = compiled(f)
    function(vector()), function(vector().double())
    assert expected in records[0] and not any("Graph break" in record for record in records)


def test_the_environment_variables_under_the_command_line(tmp_path):
    program = write(
        tmp_path,
        """
        import os
        os.environ["TORCH_LOGS"] = "graph_breaks,recompiles,guards,graph_code"
        import torch

        @torch.compile
        def f(x):
            torch._dynamo.graph_break()
            return x.sin()

        f(torch.ones(2)), f(torch.ones(2).double())
        """,
    )
    got = cli(tmp_path, "run", program, env={"TORCHDYNAMO_VERBOSE": "1"})
    assert got.returncode == 0, got.stderr
    for expected in [
        f"Graph break in user code at {tmp_path / program}:7",
        "Most recent bytecode instructions traced (max 20):",
        "TRACE LOAD_ATTR graph_break",
        "the current segment began",
        "[__recompiles] Recompiling at",
        "[__guards]",
        "[__graph_code]",
    ]:
        assert expected in got.stderr
