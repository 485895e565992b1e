"""Finds out whether printing, logging or a warning can wait until the graph has run.

It can if it runs none of the program's code. A survey is a guard, so it runs none either.
"""

import io
import logging
import sys
import warnings
from collections.abc import Callable
from logging import Logger
from types import BuiltinMethodType, FunctionType, MethodDescriptorType, MethodType
from typing import Any

from vkcompile._engine import BREAK_KINDS
from vkcompile._standins.intrinsics import (
    ABSENT,
    bind,
    guarded,
    settle,
    special,
    type_name,
    untraced,
)
from vkcompile._standins.registry import replaces

__all__ = ["Logger", "warnings"]

# Why it cannot wait, or None; the dicts and lists that it reads; the lists that it appends to.
type Findings = tuple[str | None, tuple[object, ...], tuple[list[Any], ...]]

_INPUT_OUTPUT = BREAK_KINDS["InputOutput"]
_TRUSTED_MODULES = {
    "logging",
    "logging.handlers",
    "warnings",
    "_pytest.logging",
    "unittest._log",
    "ipykernel.iostream",
}
_IPYTHON_TEE = "InteractiveShell._tee.<locals>.write"
# By the `write` of each native stream: the attribute that has the stream beneath it.
_LAYERS: dict[object, str | None] = {
    io.TextIOWrapper.write: "buffer",
    io.BufferedWriter.write: "raw",
    io.BufferedRandom.write: "raw",
    io.FileIO.write: None,
    io.BytesIO.write: None,
    io.StringIO.write: None,
}
_LOGGER_HOOKS = ("findCaller", "makeRecord", "handle", "filter", "callHandlers")
_HANDLER_HOOKS = ("handle", "filter", "emit", "format", "flush", "handleError")
_ROLLOVER_HOOKS = ("shouldRollover", "doRollover", "rotate", "rotation_filename", "_open")
_FORMATTER_HOOKS = ("format", "formatMessage", "formatTime", "formatStack", "usesTime", "converter")
_WARNING_HOOKS = ("_showwarnmsg", "showwarning", "_formatwarnmsg", "formatwarning")


class _Obstacle(Exception):
    pass


def _is_trusted(function: object) -> bool:
    if type(function) is FunctionType:
        return function.__globals__.get("__name__") in _TRUSTED_MODULES
    if type(function) is BuiltinMethodType:
        return function.__name__ in ("flush", "localtime", "gmtime")
    return function is ABSENT or function is None


def _method(subject: object, name: str) -> object:
    """What `subject.name` would run."""
    own = special(subject, name)
    found = vars(subject).get(name, own)
    if found is own:
        return own
    # IPython copies each cell's output to its history, and then leaves a bound method behind.
    while type(found) is FunctionType and found.__code__.co_qualname == _IPYTHON_TEE:
        cells = dict(zip(found.__code__.co_freevars, found.__closure__ or (), strict=True))
        found = cells["original_write"].cell_contents
    is_bound = type(found) is MethodType or type(found) is BuiltinMethodType
    return own if is_bound and own is not ABSENT and found == bind(own, subject) else found


class _Survey:
    def __init__(self) -> None:
        self.reads: list[object] = []
        self.appends: list[list[Any]] = []

    def trust(self, subject: object, hooks: tuple[str, ...]) -> None:
        """Makes sure that these methods are a library's own."""
        if special(subject, "__getattribute__") is not object.__getattribute__:
            raise _Obstacle(f"{type_name(subject)} may run the program's code")
        self.reads.append(vars(subject))
        for name in hooks:
            if not _is_trusted(_method(subject, name)):
                raise _Obstacle(f"{type_name(subject)}.{name}() may run the program's code")

    def stream(self, stream: Any) -> None:
        write = special(stream, "write")
        if type(write) is FunctionType and write.__code__.co_qualname == "OutStream.write":
            self.trust(stream, ("write", "flush"))  # Jupyter's
            return
        if type(write) is not MethodDescriptorType or write not in _LAYERS:
            raise _Obstacle(f"{type_name(stream)}.write() may run the program's code")
        native = write.__objclass__
        self.reads.append(vars(stream))
        for name in ("__getattribute__", "write", "flush", "closed"):
            if _method(stream, name) is not getattr(native, name):
                raise _Obstacle(f"{type_name(stream)}.{name} may run the program's code")
        if beneath := _LAYERS[write]:
            self.stream(getattr(native, beneath).__get__(stream))
        elif stream.closed:
            raise _Obstacle("the stream is closed")

    def standard_error(self) -> None:
        self.reads.append(vars(sys))
        self.stream(sys.stderr)

    def filters(self, owner: logging.Filterer) -> None:
        self.reads.append(owner.filters)
        for each in owner.filters:
            if type(each) is not logging.Filter:
                raise _Obstacle("a filter may run the program's code")
            self.trust(each, ("filter",))

    def logger(self, logger: Logger, level: int) -> None:
        self.reads.append(vars(logging))
        if logging.getLogRecordFactory() is not logging.LogRecord:
            raise _Obstacle("the record factory may run the program's code")
        self.trust(logger, _LOGGER_HOOKS)
        self.filters(logger)
        handlers: list[Any] = []
        link: Logger | None = logger
        while link is not None:
            self.reads += vars(link), link.handlers
            handlers += link.handlers
            link = link.parent if link.propagate else None
        for handler in handlers or [logging.lastResort]:
            self.trust(handler, ())
            if level >= handler.level:
                self.handler(handler)
        self.standard_error()  # where a handler reports its own errors

    def handler(self, handler: Any) -> None:
        self.trust(handler, _HANDLER_HOOKS)
        self.filters(handler)
        if handler.formatter is not None:
            self.trust(handler.formatter, _FORMATTER_HOOKS)
            self.trust(handler.formatter._style, ("format", "_format", "usesTime"))
        match handler.emit.__qualname__:
            case "NullHandler.emit":
                return
            case "_CapturingHandler.emit":  # of `assertLogs`
                self.reads.append(vars(handler))
                self.appends += handler.watcher
                return
            case "LogCaptureHandler.emit":  # of pytest's `caplog`
                self.appends.append(handler.records)
            case "BaseRotatingHandler.emit":
                self.trust(handler, (*_ROLLOVER_HOOKS, "namer", "rotator"))
            case "StreamHandler.emit" | "FileHandler.emit":
                pass
            case _:
                raise _Obstacle(f"{type_name(handler)} may run the program's code")
        if handler.stream is None:
            raise _Obstacle("the log file is not open")
        self.stream(handler.stream)

    def warning(self, category: Any) -> None:
        category = UserWarning if category is None else category
        if type(category) is not type or not issubclass(category, Warning):
            raise _Obstacle("its category is not a plain class of warnings")
        for name in ("__new__", "__init__", "__str__"):
            if type(getattr(category, name)) is FunctionType:
                raise _Obstacle(f"{category.__name__}.{name}() may run the program's code")
        namespace = vars(warnings)
        self.reads += namespace, warnings.filters
        if _may_be_error(category):
            raise _Obstacle("a filter may turn it into an error")
        for name in _WARNING_HOOKS:
            if getattr(namespace[name], "__globals__", None) is not namespace:
                raise _Obstacle(f"warnings.{name}() may run the program's code")
        show = namespace["_showwarnmsg_impl"]
        if type(show) is BuiltinMethodType and type(show.__self__) is list:
            self.appends.append(show.__self__)  # of `catch_warnings(record=True)`
        elif type(show) is FunctionType and _is_trusted(show):
            self.standard_error()
        else:
            raise _Obstacle("showing it may run the program's code")


def _may_be_error(category: type[Warning]) -> bool:
    for action, message, kind, module, line in warnings.filters:
        if kind in category.__mro__ and (action == "error" or not (message or module or line)):
            return action == "error"
    return bool(vars(warnings)["defaultaction"] == "error")


def _surveying(method: Callable[..., None]) -> Callable[..., Findings]:
    def survey(*subjects: object) -> Findings:
        found, why = _Survey(), None
        try:
            method(found, *subjects)
        except _Obstacle as obstacle:
            why = str(obstacle)
        return why, tuple(found.reads), tuple(found.appends)

    survey.__name__ = survey.__qualname__ = f"{method.__name__}_can_wait"  # for reports
    return survey


survey_stream = _surveying(_Survey.stream)
survey_logger = _surveying(_Survey.logger)
survey_warning = _surveying(_Survey.warning)


def sys_namespace() -> dict[str, Any]:
    return vars(sys)


def make_warning(category: type[Warning], args: tuple[object, ...]) -> Warning:
    return category(*args)


_IS_ENABLED, _GET_LOGGER = Logger.isEnabledFor, logging.Manager.getLogger


@replaces(_IS_ENABLED)
def _is_enabled(self: Logger, level: int) -> Any:
    link: Logger | None = self
    while link is not None:
        settle(link.__dict__)
        link = link.parent
    return guarded(_IS_ENABLED, self, level)


@replaces(_GET_LOGGER)
def _get_logger(self: logging.Manager, name: str) -> Any:
    found = self.loggerDict.get(name) if type(name) is str else None
    return found if isinstance(found, Logger) else untraced(_INPUT_OUTPUT, _GET_LOGGER, self, name)
