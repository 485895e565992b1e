"""Runs programs in a process of their own, under vkcompile or plain Python."""

import os
import subprocess
import sys
import textwrap

_SETTINGS = ("TORCH_LOGS", "TORCHDYNAMO_VERBOSE", "NO_COLOR")


def python(folder, *args, env=None, **options):
    inherited = {name: value for name, value in os.environ.items() if name not in _SETTINGS}
    options = options or {"capture_output": True}
    return subprocess.run(
        [sys.executable, *args],
        cwd=folder,
        env=inherited | (env or {}),
        encoding="utf-8",
        **options,
    )


def vkcompile(folder, *args, **options):
    return python(folder, "-m", "vkcompile", *args, **options)


def write(folder, source, name="program.py"):
    data = source if isinstance(source, bytes) else textwrap.dedent(source).lstrip().encode()
    (folder / name).write_bytes(data)
    return name


def outcome(process):
    return process.returncode, process.stdout, process.stderr
