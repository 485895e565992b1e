"""Runs one program on each engine, and says on which lines it finds graph breaks."""

import contextlib
import functools
import io
import json
import random
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from unittest import mock

import torch
import torch._dynamo
import vkcompile
from torch._dynamo import convert_frame, exc, symbolic_convert

# A program is given the function that compiles.
type Program = Callable[[Callable[..., Any]], object]


@dataclass
class Findings:
    """By line of the program's file."""

    lines: set[int] = field(default_factory=set)
    # The innermost line of each break, with TorchDynamo's ids for it.
    causes: dict[int, set[str]] = field(default_factory=dict)
    effects: dict[int, str] = field(default_factory=dict)


@contextlib.contextmanager
def quiet_and_seeded() -> Iterator[None]:
    torch.manual_seed(0)
    random.seed(0)
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def root_cause(error: BaseException) -> BaseException:
    """A break in a loop or `with` is raised anew, while the first one is being handled."""
    inner = error.__cause__ or error.__context__
    return root_cause(inner) if isinstance(inner, exc.Unsupported | exc.UserError) else error


def with_torchdynamo(program: Program) -> Findings:
    found, file = Findings(), program.__code__.co_filename
    translator = symbolic_convert.InstructionTranslatorBase
    log_break, compile_frame = translator.log_graph_break, convert_frame._compile

    def note(error: BaseException, effect: str) -> None:
        cause = root_cause(error)
        stack = max((getattr(each, "real_stack", None) or [] for each in (cause, error)), key=len)
        lines = [frame.lineno for frame in stack if frame.filename == file]
        if not lines:
            return
        found.lines.update(lines)
        ids = found.causes.setdefault(lines[-1], set())
        link = exc.get_gbid_documentation_link(getattr(cause, "gb_type", "")) or ""
        ids.add(PurePosixPath(link).stem.upper())
        if stack[0].filename == file and found.effects.get(lines[0]) != "skips_function":
            found.effects[lines[0]] = effect

    def on_break(self: Any, code_options: Any, reason: str, exc: Any) -> None:
        # A comprehension runs in Python by itself, and the function is resumed after it.
        gives_up = "cannot resume from" in reason and not self._comprehension_depth
        note(exc, "skips_function" if gives_up or getattr(exc, "skip_frame", False) else "break")
        log_break(self, code_options, reason, exc)

    def on_frame(*args: Any, **kwargs: Any) -> Any:
        try:
            return compile_frame(*args, **kwargs)
        except (exc.Unsupported, exc.UserError) as error:
            note(error, "skips_function")
            raise

    torch._dynamo.reset()
    with (
        mock.patch.object(translator, "log_graph_break", on_break),
        mock.patch.object(convert_frame, "_compile", on_frame),
        quiet_and_seeded(),
    ):
        program(functools.partial(torch.compile, backend="eager"))
    return found


def with_vkcompile(program: Program) -> Findings:
    vkcompile.reset()
    with quiet_and_seeded():
        program(functools.partial(vkcompile.compile, backend="eager"))
    found = Findings()
    for entry in json.loads(vkcompile.report().to_json())["torch_compile"]:
        if entry["file"] == program.__code__.co_filename:
            found.lines.add(entry["line"])
            found.effects[entry["line"]] = entry["effect"]
            if entry["cause"] == {"file": entry["file"], "line": entry["line"]}:
                found.causes.setdefault(entry["line"], set()).add(entry["gb_id"])
    return found
