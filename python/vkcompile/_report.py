"""The report, as Python sees it."""

from vkcompile import _engine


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
