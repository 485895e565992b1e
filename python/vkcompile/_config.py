"""Settings of the whole process. Those that PyTorch also has can be set under either name."""

import contextlib
import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from vkcompile import _backends, _engine


@dataclasses.dataclass(slots=True)
class Config:
    # Whether reports, errors and logs show the recent bytecode.
    verbose: bool = False
    # How many segments a compiled function keeps for one place.
    recompile_limit: int = 16

    @contextlib.contextmanager
    def patch(self, **changes: Any) -> Iterator[None]:
        """Changes settings for a `with` block or a decorated function."""
        before = {name: getattr(self, name) for name in changes}
        try:
            for name, value in changes.items():
                setattr(self, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(self, name, value)


config = Config()


def is_verbose() -> bool:
    theirs = sys.modules.get("torch._dynamo.config")
    asked = theirs.verbose if theirs else os.environ.get("TORCHDYNAMO_VERBOSE") == "1"
    return bool(config.verbose or asked)


def recompile_limit() -> int:
    theirs = sys.modules.get("torch._dynamo.config")
    # Leaving a `patch` writes their default back, so only another value shows a choice.
    if theirs and theirs.recompile_limit != theirs._config["recompile_limit"].default:
        return checked_limit(theirs.recompile_limit)
    return checked_limit(config.recompile_limit)


def checked_limit(limit: object) -> int:
    if not isinstance(limit, int | float):
        raise TypeError(f"recompile_limit must be a number, not {limit!r}")
    return int(max(0, min(limit, 2**31 - 1)))


class set_stance:
    """Says what compiled calls do: from now on, in a `with` block, or in a decorated function."""

    def __init__(
        self,
        stance: str = "default",
        *,
        force_backend: str | None = None,
        skip_guard_eval_unsafe: bool = False,
    ) -> None:
        known = _engine.Stance.__members__
        if stance.removeprefix("aot_") not in known:
            raise ValueError(f"unknown stance {stance!r}; choose one of {', '.join(known)}")
        backend = None
        if force_backend is not None:
            backend = _backends.choose(_backends.translate(force_backend))
        self._state = known[stance.removeprefix("aot_")], backend
        self._outer = _engine.set_stance(*self._state)

    def __enter__(self) -> None:
        _engine.set_stance(*self._state)

    def __exit__(self, *exception: object) -> None:
        _engine.set_stance(*self._outer)

    def __call__[**P, T](self, fn: Callable[P, T]) -> Callable[P, T]:
        self.__exit__()

        @functools.wraps(fn)
        def in_stance(*args: P.args, **kwargs: P.kwargs) -> T:
            outer = _engine.set_stance(*self._state)
            try:
                return fn(*args, **kwargs)
            finally:
                _engine.set_stance(*outer)

        return in_stance
