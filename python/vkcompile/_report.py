"""The report, as Python sees it."""

import functools
import json
import traceback
from typing import Any, NamedTuple

from vkcompile import _engine


class BreakReason(NamedTuple):
    reason: str
    user_stack: list[traceback.FrameSummary]


class Report:
    """Graphs, breaks, host ops, uncompiled regions and recompiles."""

    def __init__(self, native: _engine.Report) -> None:
        self._native = native

    def to_text(self, *, color: bool = False, verbose: bool = False) -> str:
        return self._native.to_text(color, verbose)

    def to_json(self) -> str:
        return self._native.to_json()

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
