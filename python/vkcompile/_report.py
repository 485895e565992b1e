"""The report, as Python sees it."""

import functools
import json
import os
import traceback
import urllib.parse
from pathlib import Path
from typing import Any, NamedTuple

from vkcompile import _config, _engine


def _uri(root: Path, file: str) -> str:
    if not os.path.isfile(file):
        return ""
    path = Path(os.path.abspath(file))
    if path.is_relative_to(root):
        return urllib.parse.quote(path.relative_to(root).as_posix())
    return path.as_uri()


class BreakReason(NamedTuple):
    reason: str
    user_stack: list[traceback.FrameSummary]


class Report:
    """Graphs, breaks, host ops, uncompiled regions and recompiles."""

    def __init__(self, native: _engine.Report) -> None:
        self._native = native

    def to_text(self, *, color: bool = False, verbose: bool | None = None) -> str:
        """`verbose` adds the recent bytecode. By default the configuration decides."""
        return self._native.to_text(color, _config.is_verbose() if verbose is None else verbose)

    def to_json(self) -> str:
        return self._native.to_json()

    def to_sarif(self, root: str | os.PathLike[str] = ".") -> str:
        """A SARIF 2.1.0 log. Files under `root` get relative URIs, as code scanning expects."""
        return self._native.to_sarif(functools.partial(_uri, Path(os.path.abspath(root))))

    def __str__(self) -> str:
        return self.to_text()

    __repr__ = __str__

    # The rest are the names that `torch._dynamo.explain` gives its result.

    @functools.cached_property
    def _data(self) -> Any:
        return json.loads(self.to_json())

    @property
    def graph_count(self) -> int:
        return len(self._data["graphs"])

    @property
    def graph_break_count(self) -> int:
        return len(self._data["breaks"])

    @property
    def op_count(self) -> int:
        return sum(graph["ops"] for graph in self._data["graphs"])

    @property
    def break_reasons(self) -> list[BreakReason]:
        def frame(row: Any) -> traceback.FrameSummary:
            return traceback.FrameSummary(
                row["file"], row["line"], row["function"], line=row["source"]
            )

        return [
            BreakReason(entry["reason"], [frame(row) for row in entry["stack"]])
            for entry in self._data["breaks"]
        ]
