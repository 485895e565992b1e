"""`vkcompile run` against plain Python, and the commands that run no program."""

import subprocess

import pytest
import vkcompile as package
from cli_harness import outcome, python, vkcompile, write

PROGRAMS = {
    "identity": """
        import sys, __main__
        print(sys.argv, __name__, __file__, sys.path[0], __spec__, __package__, list(globals()))
        print(vars(__main__) is globals(), type(__loader__), __builtins__, "torch" in sys.modules)
    """,
    "syntax": "def f(:\n",
    "indentation": "if 1:\nx = 1\n",
    "null byte": b"x = 1\0\n",
    "not UTF-8": b"x = '\xe9'\n",
    "latin-1": b"# coding: latin-1\nprint(ascii('\xe9'))\n",
    "BOM and CRLF": b"\xef\xbb\xbfx = '\xc3\xa9'\r\nx / 2\r\n",
    "status": "raise SystemExit(7)",
    "message": "raise SystemExit('no')",
    "interrupt": "raise KeyboardInterrupt",
    "own hook": "import sys; sys.excepthook = lambda *a: print(a[2].tb_frame.f_code.co_name); 1/0",
    "exit order": """
        import atexit, threading, time
        atexit.register(print, "at exit")
        threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
        raise ValueError("main")
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs_as_under_python(tmp_path, name):
    (tmp_path / "sub").mkdir()
    command = ["sub/" + write(tmp_path / "sub", PROGRAMS[name]), "--backend", "--", "-o", "a b"]
    assert outcome(vkcompile(tmp_path, "run", *command)) == outcome(python(tmp_path, *command))


@pytest.mark.parametrize("command", [["run"], ["explain"], ["emit", "-o", "out"]])
def test_a_missing_file_gets_pythons_message(tmp_path, command):
    got = vkcompile(tmp_path, *command, "gone.py")
    assert outcome(got) == outcome(python(tmp_path, "gone.py"))
    assert not list(tmp_path.iterdir())


def test_tracebacks_have_no_engine_frames(tmp_path):
    program = write(
        tmp_path,
        """
        import sys, torch
        ours = "vkcompile" in sys.modules
        compile = torch.compile if ours else lambda fn: fn
        disable = torch.compiler.disable if ours else lambda fn: fn

        @disable
        def look_up():
            return {}["key"]

        @compile
        def f(x):
            print(x.sum().item())
            try:
                return sorted([1, 2], key=lambda _: look_up())
            except KeyError as error:
                raise ValueError("inner") from error

        errors = []
        for call in (look_up, lambda: f(torch.ones(2))):
            try:
                call()
            except Exception as error:
                errors.append(error)
        try:
            look_up()
        finally:
            raise ExceptionGroup("all", errors)
        """,
    )
    got = vkcompile(tmp_path, "run", "--backend", "cpu", program)
    assert outcome(got) == outcome(python(tmp_path, program))


def test_emit_writes_graphs_and_valid_kernels(tmp_path):
    program = write(
        tmp_path,
        """
        import os, torch
        os.chdir("..")
        torch.compile(lambda x: x.sin() + 1)(torch.ones(8))
        torch.compiler.reset()
        """,
    )
    assert vkcompile(tmp_path, "emit", "-o", "out/deep", program).returncode == 0
    folder = tmp_path / "out/deep"
    assert "sin" in (folder / "graph0.txt").read_text()
    [kernel] = folder.glob("graph0_*.spv")
    subprocess.run(["spirv-val", kernel], check=True)
    assert "OpEntryPoint" in kernel.with_suffix(".spvasm").read_text()


@pytest.mark.parametrize(
    "command, expected",
    [
        (["--version"], f"vkcompile {package.__version__}"),
        (["devices"], "0: "),
        (["doc"], "VK0002: "),
        (["doc", "vk0001"], "torch.where"),
    ],
)
def test_look_ups_do_not_import_torch(tmp_path, command, expected):
    write(tmp_path, "raise SystemExit('imported')", "torch.py")
    got = vkcompile(tmp_path, *command)
    assert got.returncode == 0 and expected in got.stdout


def test_a_missing_torch_is_named(tmp_path):
    program = write(tmp_path, "import torch")
    got = python(tmp_path, "-S", "-m", "vkcompile", "run", "--torch", "real", program)
    assert got.returncode == 2 and "PyTorch is not installed" in got.stderr


@pytest.mark.parametrize(
    "command, complaint",
    [
        (["doc", "VK9999"], "VK9999"),
        (["run"], "PROGRAM.py"),
        (["run", "--backend", "metal", "program.py"], "metal"),
        (["run", "--backend", "vulkan", "program.py"], "no such device"),
        (["explain", "--max-breaks", "-1", "program.py"], "-1"),
        (["explain", "-o", "program.py", "program.py"], "overwrite"),
        (["explain", "-o", "no/report.txt", "program.py"], "no/report.txt"),
        (["emit", "--backend", "cpu", "-o", "program.py", "program.py"], "folder"),
    ],
)
def test_bad_arguments_stop_before_the_program_runs(tmp_path, command, complaint):
    write(tmp_path, "print('ran')")
    got = vkcompile(tmp_path, *command, env={"VKCOMPILE_DEVICE": "no such device"})
    assert (got.returncode, got.stdout) == (2, "")
    assert complaint in got.stderr and "Traceback" not in got.stderr
    assert (tmp_path / "program.py").read_text() == "print('ran')"
