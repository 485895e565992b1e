"""The native functions that are pure, and those that always end a graph."""

import builtins
import cmath
import io
import math
import operator
import sys

from vkcompile._standins.registry import PURE, refuse

PURE += [
    abs,
    all,
    any,
    ascii,
    bin,
    bytes,
    chr,
    complex,
    float,
    format,
    frozenset,
    hash,
    hex,
    int,
    list,
    max,
    min,
    oct,
    ord,
    pow,
    range,
    repr,
    round,
    set,
    sorted,
    str,
    sum,
    tuple,
    operator.index,
    operator.concat,
    operator.countOf,
    operator.indexOf,
]
PURE += [
    value for module in (math, cmath) for value in vars(module).values() if type(value) is type(abs)
]

_READERS = "__eq__ __ne__ __lt__ __le__ __gt__ __ge__ __repr__"
for _owner, _names in [
    (list, f"{_READERS} __contains__ __getitem__ __add__ __mul__ __rmul__ count index"),
    (dict, _READERS),
    (
        set,
        f"{_READERS} __or__ __and__ __sub__ __xor__ __ror__ __rand__ __rsub__ __rxor__ copy union"
        " intersection difference symmetric_difference issubset issuperset isdisjoint",
    ),
]:
    PURE += [vars(_owner)[name] for name in _names.split()]

refuse("InputOutput", input, open, io.TextIOWrapper.write, io.StringIO.write)
refuse("FrameInspection", locals, globals, eval, exec, dir, breakpoint, sys._getframe)
refuse("ClassDefinition", builtins.__build_class__)
refuse("Import", __import__)
