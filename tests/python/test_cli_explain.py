"""`vkcompile explain`: formats, exit status, and what it compiles."""

import os
import pty
import subprocess

import pytest
from cli_harness import vkcompile, write
from report_harness import ids, marked, ops, parse_json, parse_sarif

TWO_BREAKS = """
import sys, torch

class Box:
    def __setattr__(self, name, value):
        sys.stdout.write("storing\\n")

@torch.compile
def f(x):
\tBox().größe = x.sin()
\treturn "日本", x.cos().sum().item() or 0

f(torch.ones(2))
torch.compiler.reset()
exec(sys.argv[1])
"""

MODULES = """
import torch
from helpers import Imported, imported

class Inner(torch.nn.Module):
    def forward(self, x):
        return x * x.sum().tolist()

class Outer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Inner()

    def forward(self, x):
        return self.inner(x.sin()).cos()

def step(x):
    return Imported()(Outer()(x)).exp()

x = torch.ones(2)
assert imported(step(x)).equal(-((x.sin() * x.sin().sum()).cos() + 1).exp())
"""

HELPERS = """
import torch

class Imported(torch.nn.Module):
    def forward(self, x):
        return x + 1

def imported(x):
    return -x
"""


def explain(folder, *args, **options):
    return vkcompile(folder, "explain", "--backend", "eager", *args, **options)


def two_breaks(folder):
    return write(folder, TWO_BREAKS.lstrip().replace("\n", "\r\n").encode("utf-8-sig"))


def test_json_is_alone_on_stdout_even_if_the_program_raises(tmp_path):
    got = explain(tmp_path, "--format", "json", two_breaks(tmp_path), "1 / 0")
    assert got.returncode == 1
    assert got.stderr.startswith("storing\nTraceback") and "ZeroDivisionError" in got.stderr
    store, read = sorted(parse_json(got.stdout)["breaks"], key=lambda entry: entry["line"])
    assert store["reason"] == "call to TextIOWrapper.write(), while storing attribute `größe`"
    assert [marked(frame) for frame in read["stack"]] == [
        "f(torch.ones(2))",
        "x.cos().sum().item()",
    ]


def test_sarif_goes_to_a_file_and_too_many_breaks_fail(tmp_path):
    options = "--format sarif -o report.sarif --max-breaks 1".split()
    got = explain(tmp_path, *options, two_breaks(tmp_path), "import os; os.chdir('..'); sys.exit()")
    assert (got.returncode, got.stdout) == (1, "storing\n") and "2 graph breaks" in got.stderr
    results = parse_sarif((tmp_path / "report.sarif").read_text("utf-8"))["results"]
    [result] = [each for each in results if each["ruleId"] == "VK0002"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "program.py"},
        "region": {"startLine": 10, "startColumn": 15, "endColumn": 35},
    }


def test_piped_text_is_plain_and_follows_the_programs_output(tmp_path):
    got = explain(tmp_path, "--verbose", "--max-breaks", "2", two_breaks(tmp_path), "")
    assert got.returncode == 0 and got.stdout.startswith("storing\nbreak[")
    assert "\x1b" not in got.stdout and "\nTRACE LOAD_FAST x " in got.stdout
    excerpt = '10 |     return "日本", x.cos().sum().item() or 0\n   |' + " " * 20 + "^" * 20 + " "
    assert excerpt in got.stdout


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour(tmp_path, no_color):
    screen, terminal = pty.openpty()
    env = {"NO_COLOR": no_color, "TERM": "xterm"}
    explain(tmp_path, write(tmp_path, "pass"), env=env, stdout=terminal, stderr=subprocess.DEVNULL)
    os.close(terminal)
    shown = os.read(screen, 4096)
    os.close(screen)
    assert b"No compiled code ran" in shown and (b"\x1b[" in shown) == (not no_color)


@pytest.mark.parametrize(
    "options, ending, expected",
    [
        ([], "", [2, 2, 1]),
        ([], "torch.compile(imported)(x); Outer()(x)", [1]),
        (["--entry", "Inner"], "", [1, 1]),
        (["--entry", "step"], "", [2, 4]),
        (["--entry", "imported"], "", [1]),
    ],
)
def test_what_is_compiled_in_a_program_that_does_not_say(tmp_path, options, ending, expected):
    write(tmp_path, HELPERS, "helpers.py")
    got = explain(tmp_path, "--format", "json", *options, write(tmp_path, MODULES + ending))
    assert got.returncode == 0, got.stderr
    report = parse_json(got.stdout)
    assert (ops(report), report["recompiles"]) == (expected, [])


def test_an_entry_that_matches_nothing_is_an_error(tmp_path):
    got = explain(tmp_path, "--entry", "mian", write(tmp_path, "def main(): ..."))
    assert got.returncode == 2 and "'mian'" in got.stderr


def test_pytorchs_controls_after_install(tmp_path):
    program = write(
        tmp_path,
        """
        import sys, pytest, torch
        from torch import _dynamo as dynamo

        x = torch.ones(2)
        constant = torch.compiler.assume_constant_result(lambda: sys.getrefcount(x))
        disabled = torch.compiler.disable(torch.compiler.allow_in_graph(lambda x: x + 1))

        def skips(x):
            dynamo.skip_frame()

        def stops(x):
            dynamo.step_unsupported()

        @torch.compile
        def f(x):
            skips(x), stops(x), disabled(x), dynamo.graph_break()
            return x * constant(), torch.compiler.is_compiling()

        assert f(x)[1]
        with torch.compiler.set_stance("force_eager"):
            assert not f(x)[1]
        with dynamo.error_on_graph_break(True), pytest.raises(dynamo.exc.Unsupported):
            f(x)
        with dynamo.config.patch(recompile_limit=1):
            f(x.double())
        limited = torch.compile(lambda x: x + 1, recompile_limit=1)
        limited(x), limited(x.double())
        assert "torch._dynamo.convert_frame" not in sys.modules
        """,
    )
    got = explain(tmp_path, "--format", "json", program)
    assert got.returncode == 0, got.stderr
    report = parse_json(got.stdout)
    assert ids(report) == ["VK0009", "VK0018", "VK0020", "VK0021"]
    assert [entry["past_limit"] for entry in report["recompiles"]] == [True, True]
