"""Names and source positions for reports. Nothing here runs the program's own code."""

import _operator
import dis
import functools
import inspect
import itertools
import linecache
import sys
import types
from collections.abc import Iterator
from typing import Any

import torch

from vkcompile import _program
from vkcompile._policy import Origin, origin_of

type Location = tuple[str, int, str, str, int, int]

_MAX_TEXT = 40
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_SHOWN_BY_VALUE = (
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    range,
    type(None),
    type(...),
    torch.dtype,
    torch.device,
    torch.layout,
)
_FUNCTIONS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.MethodWrapperType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    functools._lru_cache_wrapper,
)
_SIGNS = {
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="},
    **{"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"},
}
_STUB = compile("'callee'.__call__()", "", "eval")


def _class_name(kind: type) -> str:
    return str(vars(type)["__name__"].__get__(kind))


def callable_name(value: Any) -> str:
    kind = type(value)
    if kind is types.MethodType:
        return callable_name(value.__func__)
    if issubclass(kind, type):
        return _class_name(value)
    if not issubclass(kind, _FUNCTIONS):
        own_name = vars(kind).get("__name__")  # as NumPy's functions have
        if type(own_name) is types.GetSetDescriptorType:
            return f"{kind.__module__}.{own_name.__get__(value)}"
        return _class_name(kind) + ".__call__"
    name = str(getattr(value, "__qualname__", "function")).rpartition("<locals>.")[2]
    module = getattr(value, "__module__", None)
    if kind is types.BuiltinFunctionType and module not in (None, "builtins"):
        name = f"{module}.{value.__name__}"
    elif kind is types.FunctionType and module and "." not in name:
        is_library = origin_of(value.__code__.co_filename) is Origin.LIBRARY
        if is_library and module == value.__globals__.get("__name__") and "._" not in module:
            name = f"{module}.{name}"
    return name.replace("TensorBase.", "Tensor.")


def _is_dense(value: Any) -> bool:
    return (
        type(value) is torch.Tensor or type(value) is torch.nn.Parameter
    ) and not value.is_nested


def describe(value: Any) -> str:
    kind = type(value)
    if kind is int and value.bit_length() > 128:
        return "<int>"
    if any(kind is shown for shown in _SHOWN_BY_VALUE):
        text = repr(value[:_MAX_TEXT] if kind is str or kind is bytes else value)
        return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT] + "..."
    if (kind is tuple or kind is torch.Size) and len(value) <= 6:
        return f"({', '.join(map(describe, value))}{',' * (len(value) == 1)})"
    with torch._C.DisableTorchFunction():
        if _is_dense(value):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if kind is types.CodeType:
        return f"<code of {value.co_qualname}>"
    if kind is types.ModuleType:
        return f"<module {vars(value).get('__name__')}>"
    if issubclass(kind, (type, types.MethodType, *_FUNCTIONS)):
        return callable_name(value)
    return f"<{_class_name(kind)}>"


def shape_of(value: Any) -> tuple[int, ...]:
    with torch._C.DisableTorchFunction():
        return tuple(value.shape) if _is_dense(value) else ()


def operator_sign(function: object) -> str:
    is_operator = type(function) is types.BuiltinFunctionType and function.__self__ is _operator
    return _SIGNS.get(getattr(function, "__name__", ""), "") if is_operator else ""


def variable_name(function: Any, index: int, is_argument: bool) -> str:
    """The name of a function's positional argument or free variable, if it has one."""
    if type(function) is types.MethodType and function.__func__ is torch.nn.Module._call_impl:
        function = function.__self__
    if is_argument and isinstance(function, torch.nn.Module):
        function, index = type(function).forward, index + 1
    elif type(function) is types.MethodType:
        function, index = function.__func__, index + 1
    if type(function) is not types.FunctionType:
        return ""
    code = function.__code__
    if is_argument and index >= code.co_argcount and code.co_flags & inspect.CO_VARARGS:
        wrapped = vars(function).get("__wrapped__")
        code = wrapped.__code__ if type(wrapped) is types.FunctionType else code
    names = code.co_varnames[: code.co_argcount] if is_argument else code.co_freevars
    return names[index] if index < len(names) else ""


def make_stub(code: types.CodeType, line: int, callee: object) -> types.CodeType:
    """Code that calls `callee`, and looks from inside that call like `code` on the given line."""
    return _STUB.replace(
        co_consts=(callee,),
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_qualname,
        co_firstlineno=line,
    )


def locate(code: types.CodeType, offset: int, line: int) -> Location:
    linecache.checkcache(code.co_filename)
    source = linecache.getline(code.co_filename, line).rstrip("\r\n")
    first, last, start, end = next(
        itertools.islice(code.co_positions(), max(offset, 0) // 2, None), (None,) * 4
    )
    column = end_column = 0
    is_stub = code.co_code == _STUB.co_code and code.co_names == _STUB.co_names
    if first == line and start is not None and end is not None and not is_stub:
        encoded = source.encode(errors="replace")  # CPython counts columns in UTF-8 bytes
        column = len(encoded[:start].decode(errors="ignore"))
        end_column = len(encoded[:end].decode(errors="ignore") if last == line else source.rstrip())
    return code.co_filename, line, code.co_qualname, source, column, end_column


def _users_frames() -> Iterator[types.FrameType]:
    frame: types.FrameType | None = sys._getframe(0)
    while frame is not None and frame.f_code is not _program.run.__code__:
        if origin_of(frame.f_code.co_filename) is Origin.USER:
            yield frame
        frame = frame.f_back


def callers() -> list[Location]:
    """The frames above the compiled call, outermost first."""
    return [locate(each.f_code, each.f_lasti, each.f_lineno or 0) for each in _users_frames()][::-1]


def caller_line() -> tuple[str, int]:
    for frame in _users_frames():
        return frame.f_code.co_filename, frame.f_lineno or 0
    return "<compiled call>", 0


def is_worth_compiling(callee: Any) -> bool:
    """Whether a skipped function's call of this gets a compiled call of its own."""
    function = callee.__func__ if type(callee) is types.MethodType else callee
    if type(function) is not types.FunctionType:
        return issubclass(type(callee), torch.nn.Module)
    code = function.__code__
    return origin_of(code.co_filename) is Origin.USER and not code.co_flags & _SUSPENDS


def disassemble(code: types.CodeType) -> dis.Bytecode:
    # `dis` calls repr on every constant, which fails on a very long integer.
    return dis.Bytecode(code.replace(co_consts=(None,) * len(code.co_consts)))


# Python 3.14 spells these as general instructions, with an argument.
_SPECIAL_NAMES = {
    ("BINARY_OP", "[]"): "BINARY_SUBSCR",
    ("LOAD_COMMON_CONSTANT", "AssertionError"): "LOAD_ASSERTION_ERROR",
    ("LOAD_SPECIAL", "__enter__"): "BEFORE_WITH",
    ("LOAD_SPECIAL", "__exit__"): "BEFORE_WITH",
}


def special_name(instruction: dis.Instruction) -> str:
    """Its operation's name, the same in every version of Python."""
    return _SPECIAL_NAMES.get((instruction.opname, instruction.argrepr), instruction.opname)


@functools.lru_cache(maxsize=64)
def _instructions(code: types.CodeType) -> dict[int, dis.Instruction]:
    return {each.offset: each for each in disassemble(code)}


def instruction(code: types.CodeType, offset: int) -> tuple[str, str]:
    found = _instructions(code)[offset]
    if found.opcode in dis.hasconst:
        return found.opname, describe(code.co_consts[found.arg or 0])
    return found.opname, found.argrepr or ("" if found.arg is None else str(found.arg))


_ATTEMPTS = {
    "LOAD_ATTR": "reading attribute `{}`",
    "LOAD_SUPER_ATTR": "reading attribute `{}`",
    "STORE_ATTR": "storing attribute `{}`",
    "DELETE_ATTR": "deleting attribute `{}`",
    "BINARY_SUBSCR": "reading a subscript",
    "BINARY_SLICE": "reading a slice",
    "STORE_SUBSCR": "storing to a subscript",
    "STORE_SLICE": "storing to a slice",
    "DELETE_SUBSCR": "deleting a subscript",
    "BINARY_OP": "applying operator `{}`",
    "COMPARE_OP": "comparing with `{}`",
    "CONTAINS_OP": "testing membership with `in`",
    "UNARY_NEGATIVE": "applying operator `-`",
    "UNARY_INVERT": "applying operator `~`",
    "UNARY_NOT": "applying operator `not`",
    **dict.fromkeys(["TO_BOOL", "POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE"], "testing a condition"),
    **dict.fromkeys(["CALL", "CALL_KW", "CALL_FUNCTION_EX"], "calling"),
    **dict.fromkeys(["GET_ITER", "FOR_ITER", "SEND"], "iterating"),
    **dict.fromkeys(["UNPACK_SEQUENCE", "UNPACK_EX"], "unpacking"),
    **dict.fromkeys(
        ["FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "CONVERT_VALUE"], "formatting a value"
    ),
    "BEFORE_WITH": "entering a `with` block",
    "WITH_EXCEPT_START": "leaving a `with` block",
    "IMPORT_NAME": "importing `{}`",
}


def attempt(code: types.CodeType, offset: int) -> str:
    """What an instruction sets out to do."""
    found = _instructions(code)[offset]
    if found.opname == "COMPARE_OP" and found.argrepr.startswith("bool("):
        return f"testing a condition with `{found.argval}`"
    return _ATTEMPTS.get(special_name(found), "").format(
        found.argval if isinstance(found.argval, str) else found.argrepr
    )
