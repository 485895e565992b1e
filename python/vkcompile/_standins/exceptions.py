"""Raising, matching and grouping exceptions."""

import sys
from collections.abc import Callable
from typing import Any

from vkcompile._standins.intrinsics import RAISES, assemble, derives, exact_type, untraced
from vkcompile._standins.registry import SIMPLE_EXCEPTIONS, replaces

type Group = BaseExceptionGroup[Any]


class Abandoned(BaseException):
    """Unwinds the frames of a call that is about to raise `Unsupported`."""


def _is_exception_class(value: Any) -> bool:
    return derives(exact_type(value), type) and derives(value, BaseException)


def _is_exception(value: object) -> bool:
    return derives(exact_type(value), BaseException)


def _instance_of(kind: Any) -> Any:
    error = kind()
    if not _is_exception(error):
        raise TypeError(
            f"calling {kind!r} should have returned an instance of BaseException,"
            f" not {type(error)!r}"
        )
    return error


def instantiate(error: Any, *cause: Any) -> Any:
    if _is_exception_class(error):
        error = _instance_of(error)
    elif not _is_exception(error):
        raise TypeError("exceptions must derive from BaseException")
    for given in cause:
        if _is_exception_class(given):
            _set_cause(error, _instance_of(given))
        elif given is None or _is_exception(given):
            _set_cause(error, given)
        else:
            raise TypeError("exception causes must derive from BaseException")
    return error


_CAUSE, _ARGS, _TRACEBACK = (
    vars(BaseException)[name] for name in ("__cause__", "args", "__traceback__")
)


def _set_cause(error: BaseException, cause: BaseException | None) -> None:
    _CAUSE.__set__(error, cause)


def active() -> BaseException:
    error = sys.exception()
    if error is None:
        raise RuntimeError("No active exception to reraise")
    return error


def as_triple(error: BaseException) -> tuple[Any, ...]:
    return type(error), error, error.__traceback__


@replaces(sys.exc_info)
def _exc_info() -> tuple[Any, ...]:
    error = sys.exception()
    return (None, None, None) if error is None else as_triple(error)


def matches(error: BaseException | None, wanted: Any) -> bool:
    found = False
    for kind in wanted if isinstance(wanted, tuple) else (wanted,):
        if not _is_exception_class(kind):
            raise TypeError(
                "catching classes that do not inherit from BaseException is not allowed"
            )
        found = found or derives(exact_type(error), kind)
    return found


def leave_generator(error: BaseException) -> BaseException:
    if not derives(exact_type(error), StopIteration):
        return error
    replacement = RuntimeError("generator raised StopIteration")
    replacement.__cause__ = replacement.__context__ = error
    return replacement


def _register_initializer(kind: type[BaseException]) -> None:
    native = kind.__init__
    named = (
        ("name", "obj")
        if issubclass(kind, AttributeError)
        else ("name",)
        if issubclass(kind, NameError)
        else ()
    )
    is_import, is_exit = issubclass(kind, ImportError), issubclass(kind, SystemExit)
    is_stop = issubclass(kind, StopIteration)

    @replaces(native)
    def initialize(self: Any, /, *args: Any, **kwargs: Any) -> None:
        for name in kwargs:
            if name not in named:
                untraced(RAISES, native, self, *args, **kwargs)
                return
        _ARGS.__set__(self, args)
        for name in named:
            if name in kwargs:
                object.__setattr__(self, name, kwargs[name])
        if is_stop and args:
            object.__setattr__(self, "value", args[0])
        elif is_exit and args:
            object.__setattr__(self, "code", args[0] if len(args) == 1 else args)
        elif is_import and len(args) == 1:
            object.__setattr__(self, "msg", args[0])


for _kind in (*SIMPLE_EXCEPTIONS, BaseExceptionGroup):
    _register_initializer(_kind)


_OWN_TEXT = (KeyError, ImportError, ModuleNotFoundError)


@replaces(*[kind.__str__ for kind in SIMPLE_EXCEPTIONS if kind not in _OWN_TEXT])
def _str(self: BaseException) -> str:
    args = self.args
    return "" if not args else str(args[0] if len(args) == 1 else args)


@replaces(ImportError.__str__)
def _import_error_str(self: ImportError) -> str:
    return self.msg if type(self.msg) is str else _str(self)


@replaces(KeyError.__str__)
def _key_error_str(self: KeyError) -> str:
    return repr(self.args[0]) if len(self.args) == 1 else _str(self)


@replaces(BaseException.__repr__)
def _repr(self: BaseException) -> str:
    args = self.args
    return type(self).__name__ + (f"({args[0]!r})" if len(args) == 1 else repr(args))


@replaces(BaseException.with_traceback)
def _with_traceback(self: BaseException, traceback: Any) -> BaseException:
    _TRACEBACK.__set__(self, traceback)
    return self


@replaces(BaseException.add_note)
def _add_note(self: BaseException, note: Any) -> None:
    notes = getattr(self, "__notes__", None)
    if not isinstance(note, str) or (notes is not None and type(notes) is not list):
        untraced(RAISES, BaseException.add_note, self, note)
    elif notes is None:
        self.__notes__ = [note]
    else:
        notes.append(note)


@replaces(BaseExceptionGroup.__new__)
def _new_group(kind: Any, /, *args: Any) -> Any:
    if len(args) == 2 and type(args[0]) is str and type(args[1]) in (list, tuple):
        message, members = args[0], tuple(args[1])
        ordinary = all(derives(exact_type(member), Exception) for member in members)
        if kind is BaseExceptionGroup and ordinary:
            kind = ExceptionGroup
        if (
            members
            and all(map(_is_exception, members))
            and (ordinary or not derives(kind, Exception))
        ):
            maker = BaseExceptionGroup.__new__
            return assemble(
                kind,
                maker,
                (kind, message, members),
                args=args,
                message=message,
                exceptions=members,
            )
    return untraced(RAISES, BaseExceptionGroup.__new__, kind, *args)


@replaces(BaseExceptionGroup.__str__)
def _group_str(self: Group) -> str:
    count = len(self.exceptions)
    return f"{self.message} ({count} sub-exception{'s' if count > 1 else ''})"


@replaces(BaseExceptionGroup.derive)
def _derive(self: Group, members: Any) -> Group:
    return BaseExceptionGroup(self.message, members)


def _subset(group: Group, members: list[BaseException]) -> Group | None:
    if not members:
        return None
    subset = group.derive(members)
    if not isinstance(subset, BaseExceptionGroup):
        raise TypeError("derive must return an instance of BaseExceptionGroup")
    subset.__traceback__ = group.__traceback__
    subset.__context__ = group.__context__
    subset.__cause__ = group.__cause__
    if isinstance(getattr(group, "__notes__", None), (list, tuple)):
        subset.__notes__ = list(group.__notes__)
    return subset


def _partition(error: Any, test: Callable[[Any], Any], with_rest: bool) -> tuple[Any, Any]:
    if test(error):
        return error, None
    if not derives(exact_type(error), BaseExceptionGroup):
        return None, error
    parts = [_partition(member, test, with_rest) for member in error.exceptions]
    match = _subset(error, [part[0] for part in parts if part[0] is not None])
    rest = [part[1] for part in parts if part[1] is not None]
    return match, _subset(error, rest) if with_rest else None


def _as_test(condition: Any) -> Any:
    if isinstance(condition, (type, tuple)):
        return lambda error: matches(error, condition)
    return condition


@replaces(BaseExceptionGroup.split)
def _split(self: Group, condition: Any) -> tuple[Any, Any]:
    return _partition(self, _as_test(condition), True)


@replaces(BaseExceptionGroup.subgroup)
def _subgroup(self: Group, condition: Any) -> Any:
    return _partition(self, _as_test(condition), False)[0]


def split_for_handler(error: Any, wanted: Any) -> tuple[Any, Any]:
    """The part of `error` that an `except*` clause takes, and the rest."""
    is_match = matches(error, wanted)
    for kind in wanted if isinstance(wanted, tuple) else (wanted,):
        if derives(kind, BaseExceptionGroup):
            raise TypeError(
                "catching ExceptionGroups with except* is not allowed. Use except instead."
            )
    is_group = derives(exact_type(error), BaseExceptionGroup)
    if is_match:
        return error if is_group else BaseExceptionGroup("", (error,)), None
    if is_group:
        match, rest = error.split(wanted)
        if match is not None:
            return match, rest
    return None, error


def _leaves(error: Any) -> list[BaseException]:
    if not derives(exact_type(error), BaseExceptionGroup):
        return [error]
    return [leaf for member in error.exceptions for leaf in _leaves(member)]


def regroup(original: Any, outcomes: list[Any]) -> Any:
    """What a `try` raises, given what each `except*` clause raised and what none of them took."""
    if not derives(exact_type(original), BaseExceptionGroup):
        return outcomes[0] if outcomes else None
    raised: list[BaseException] = []
    kept: list[BaseException] = []
    for error in outcomes:
        if error is None:
            continue
        if (
            error.__traceback__ is original.__traceback__
            and error.__cause__ is original.__cause__
            and error.__context__ is original.__context__
        ):
            kept += _leaves(error)
        else:
            raised.append(error)
    remainder = _partition(original, lambda error: any(error is leaf for leaf in kept), False)[0]
    if remainder is not None:
        raised.append(remainder)
    if len(raised) > 1:
        return BaseExceptionGroup("", raised)
    return raised[0] if raised else None
