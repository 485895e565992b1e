"""What every group of benchmark rows shares."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    name: str
    seconds: float
    detail: str = ""
    missed_target: str = ""


def best_time(function: Callable[[], object], budget: float = 0.5) -> float:
    """Seconds for the fastest of as many calls as fit in `budget`, and of at least three."""
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)
