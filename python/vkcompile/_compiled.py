"""Compiled functions and modules."""

import collections
import contextlib
import functools
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, overload

import torch

from vkcompile import _backends, _engine
from vkcompile._policy import hide_frames
from vkcompile._report import Report

type Function = Callable[..., Any]


class CompiledFunction(_engine.Entry):
    """Calls its target through the engine."""

    def __init__(
        self,
        target: Function,
        engine: _engine.Engine,
        backend: str,
        fullgraph: bool,
        dynamic: bool | None,
    ) -> None:
        super().__init__(engine, _backends.choose(backend), fullgraph, dynamic)
        if not isinstance(target, torch.nn.Module):
            functools.update_wrapper(
                self,
                target,
                updated=("__dict__",) if isinstance(target, types.FunctionType) else (),
            )
        self._target, self._backend, self._fullgraph, self._dynamic = (
            target,
            backend,
            fullgraph,
            dynamic,
        )
        self._settings, self._companion = (engine, backend, fullgraph, dynamic), None

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        binds = instance is not None and type(self._target) is types.FunctionType
        return types.MethodType(self, instance) if binds else self

    def __reduce__(self) -> Any:
        return _restore, (self._target, self._backend, self._fullgraph, self._dynamic)

    def __repr__(self) -> str:
        return f"<compiled {self._target!r}>"


def _restore(
    target: Function, backend: str, fullgraph: bool, dynamic: bool | None
) -> CompiledFunction:
    return CompiledFunction(target, _engine.shared_engine(), backend, fullgraph, dynamic)


def _delegated(name: str) -> Any:
    return property(lambda self: getattr(self._orig_mod, name))


def _with_compiled_calls(method: Any, module: torch.nn.Module, call_impl: Any) -> Any:
    """A module's method, such as `generate`, during which calls of the module are compiled."""
    if call_impl is None or type(method) is not types.MethodType or method.__self__ is not module:
        return method

    @functools.wraps(method.__func__)
    def call(self: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        try:
            with _calls_compiled(self, call_impl):
                return method(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    return types.MethodType(call, module)


_lending = threading.Lock()
_borrowers: collections.Counter[int] = collections.Counter()


@contextlib.contextmanager
def _calls_compiled(module: torch.nn.Module, call_impl: CompiledFunction) -> Iterator[None]:
    """Does what `Module.compile` does, until the last thread that needs it has left."""
    state, key = vars(module), id(module)
    with _lending:
        borrows = key in _borrowers or state.get("_compiled_call_impl") is None
        if borrows:
            state["_compiled_call_impl"] = call_impl
            _borrowers[key] += 1
    try:
        yield
    finally:
        if borrows:
            with _lending:
                _borrowers[key] -= 1
                if not _borrowers[key]:
                    del _borrowers[key]
                    state.pop("_compiled_call_impl", None)


class CompiledModule(torch.nn.Module):
    """Shares a module's state, so that its parameters, hooks and keys are the module's own."""

    __slots__ = ("_compiled", "_inner_call", "_orig_mod")
    _inner_call: Any
    _compiled: CompiledFunction
    _orig_mod: torch.nn.Module

    def __init__(self, compiled: CompiledFunction) -> None:
        object.__setattr__(self, "_compiled", compiled)
        object.__setattr__(self, "_orig_mod", compiled._target)
        inner_call = None
        if isinstance(compiled, CompiledFunction):  # and not `disable`'s wrapper
            inner_call = CompiledFunction(self._orig_mod._call_impl, *compiled._settings)
        object.__setattr__(self, "_inner_call", inner_call)
        object.__setattr__(self, "__dict__", compiled._target.__dict__)

    # As properties these leave no frame of their own in a traceback.
    __call__ = forward = property(lambda self: self._compiled)
    state_dict, load_state_dict = _delegated("state_dict"), _delegated("load_state_dict")

    def train(self, mode: bool = True) -> "CompiledModule":
        self._orig_mod.train(mode)
        return self

    def __getattr__(self, name: str) -> Any:
        return _with_compiled_calls(getattr(self._orig_mod, name), self._orig_mod, self._inner_call)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._orig_mod, name, value)

    def __reduce__(self) -> Any:
        return CompiledModule, (self._compiled,)

    def __repr__(self) -> str:
        return f"Compiled({self._orig_mod!r})"


def _unwrapped(target: Any) -> Any:
    if isinstance(target, CompiledModule):
        return target._orig_mod
    return target._target if isinstance(target, CompiledFunction) else target


@overload
def compile(
    fn_or_module: None = None,
    *,
    backend: str = ...,
    fullgraph: bool = ...,
    dynamic: bool | None = ...,
) -> Callable[[Function], Any]: ...
@overload
def compile(
    fn_or_module: Function, *, backend: str = ..., fullgraph: bool = ..., dynamic: bool | None = ...
) -> Any: ...
def compile(
    fn_or_module: Function | None = None,
    *,
    backend: str = "auto",
    fullgraph: bool = False,
    dynamic: bool | None = None,
) -> Any:
    """Returns a function or module that does the same, with its tensor work compiled.

    `backend` is "vulkan", "cpu", "eager", or "auto" for the best GPU. `fullgraph` makes any graph
    break an error. `dynamic` makes sizes symbolic always (True), never (False) or once they change.
    """
    if fn_or_module is None:
        return functools.partial(compile, backend=backend, fullgraph=fullgraph, dynamic=dynamic)
    if not callable(fn_or_module):
        raise TypeError(
            f"compile() needs a function or a module, not {type(fn_or_module).__name__}"
        )
    compiled = _restore(
        _unwrapped(fn_or_module),
        backend,
        bool(fullgraph),
        None if dynamic is None else bool(dynamic),
    )
    return CompiledModule(compiled) if isinstance(fn_or_module, torch.nn.Module) else compiled


def explain(fn_or_module: Function, *, backend: str = "eager") -> Callable[..., Report]:
    """Returns a function that makes one compiled call and returns the report of that call alone."""

    def run(*args: Any, **kwargs: Any) -> Report:
        engine = _engine.Engine()
        CompiledFunction(_unwrapped(fn_or_module), engine, backend, False, None)(*args, **kwargs)
        return Report(engine.report())

    return run


def report() -> Report:
    """Everything that compiled calls have done since the last `reset`."""
    return Report(_engine.shared_engine().report())


def reset() -> None:
    """Forgets all traced code, and empties the report."""
    _engine.shared_engine().reset()
