"""Rewrites the list of ops in docs/ops.md: ./dev run python tests/python/ops_page.py"""

import re
from pathlib import Path

from vkcompile import _engine

PAGE = Path(__file__).parents[2] / "docs/ops.md"
HEADER = "| File in `core/ops/families` | Ops |\n|---|---|\n"


def with_current_list(page):
    rows = ""
    for family, names in _engine.op_listing().items():
        shown = {name.removeprefix("Tensor.") for name in names}
        shown = {name for name in shown if not name.endswith("_") or name[:-1] not in shown}
        rows += f"| `{family}` | {' '.join(f'`{name}`' for name in sorted(shown))} |\n"
    before, after = re.split(re.escape(HEADER) + r"(?:\|.*\n)*", page)
    return before + HEADER + rows + after


if __name__ == "__main__":
    PAGE.write_text(with_current_list(PAGE.read_text("utf-8")), "utf-8")
