"""Generators whose frames belong to the engine.

A suspended frame is a tuple that `resume` puts back on the tracer's stack, or runs by itself if the
generator has outlived the compiled call.
"""

from types import CodeType, GeneratorType
from typing import Any, NoReturn, Self

from vkcompile._standins.intrinsics import Imitation, in_try, resume


class generator(Imitation, of=GeneratorType):
    __slots__ = (
        "__weakref__",
        "_finished",
        "_in_try",
        "_started",
        "_state",
        "gi_code",
        "gi_running",
    )

    _state: Any
    _finished: bool
    _started: bool
    # Whether closing it would run code. The engine reads this.
    _in_try: bool
    gi_code: CodeType
    gi_running: bool

    def _take_state(self) -> Any:
        state, self._state = self._state, None
        return state

    def _advance(self, value: Any, error: BaseException | None) -> tuple[bool, Any]:
        """Whether it has finished, and what it returned or yielded."""
        if self.gi_running:
            raise ValueError("generator already executing")
        was_finished = self._finished
        self.gi_running = self._started = self._finished = True
        self._in_try = False
        try:
            if not was_finished:
                state, item = resume(self._take_state(), value, error)
            elif error is None:
                return True, None
            else:
                raise error
        finally:
            # Its traceback has this frame, and the cycle would keep the callers' variables alive.
            self.gi_running, error = False, None
        if state is None:
            return True, item
        self._state, self._finished, self._in_try = state, False, in_try(state[0], state[1])
        return False, item

    def _yielded(self, finished: bool, item: Any) -> Any:
        if finished:
            raise StopIteration if item is None else StopIteration(item)
        return item

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        finished, item = self._advance(None, None)
        return self._yielded(finished, item)

    def send(self, value: Any) -> Any:
        if value is not None and not self._started:
            raise TypeError("can't send non-None value to a just-started generator")
        finished, item = self._advance(value, None)
        return self._yielded(finished, item)

    def throw(self, error: Any, value: Any = None, traceback: Any = None) -> Any:
        if isinstance(error, type) and issubclass(error, BaseException):
            error = (
                value if isinstance(value, error) else error() if value is None else error(value)
            )
        if not isinstance(error, BaseException):
            raise TypeError(
                "exceptions must be classes or instances deriving from BaseException,"
                f" not {type(error).__name__}"
            )
        if traceback is not None:
            error = error.with_traceback(traceback)
        try:
            finished, item = self._advance(None, error)
        finally:
            error = value = None  # as in `_advance`
        return self._yielded(finished, item)

    def close(self) -> Any:
        if not self._in_try and not self.gi_running:
            self._started = self._finished = True
            self._state = None
            return None
        try:
            finished, item = self._advance(None, GeneratorExit())
        except GeneratorExit:
            return None
        if not finished:
            raise RuntimeError("generator ignored GeneratorExit")
        return item if _CLOSE_RETURNS else None

    def __del__(self) -> None:
        if getattr(self, "_in_try", False):  # an exception may have cut `start` short
            self.close()

    @property
    def gi_suspended(self) -> bool:
        return self._started and not self._finished

    @property
    def gi_frame(self) -> Any:
        """Only whether it is None has meaning."""
        return self._state

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return self.gi_code.co_name if name == "__name__" else self.gi_code.co_qualname
        raise AttributeError(f"'generator' object has no attribute '{name}'")

    def __repr__(self) -> str:
        return f"<generator object {self.gi_code.co_qualname} at {id(self):#x}>"

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError("cannot pickle 'generator' object")


def _returns_on_close() -> Any:
    try:
        yield
    except GeneratorExit:
        return True


_probe = _returns_on_close()
next(_probe)
_CLOSE_RETURNS = bool(_probe.close())


def start(suspended: tuple[Any, None]) -> generator:
    self = object.__new__(generator)
    self._state = suspended[0]
    self.gi_code = self._state[0]
    self.gi_running = self._started = self._finished = self._in_try = False
    return self


def send_to(receiver: Any, value: Any) -> tuple[bool, Any]:
    """One turn of `yield from`: whether the receiver has finished, and its value."""
    try:
        return False, next(receiver) if value is None else receiver.send(value)
    except StopIteration as stop:
        return True, stop.value


def throw_to(error: BaseException, receiver: Any) -> tuple[bool, Any]:
    """Passes an exception on through `yield from`."""
    if isinstance(error, GeneratorExit):
        if hasattr(receiver, "close"):
            receiver.close()
    elif hasattr(receiver, "throw"):
        try:
            return False, receiver.throw(error)
        except StopIteration as stop:
            return True, stop.value
    raise error
