"""Python that the tracer runs or traces on a program's behalf.

CPython does much of the language in C: operator dispatch, `map`, `with`, generators. Those parts
are restated here, so that the tracer can stop and resume anywhere inside them. No traceback or
report shows these frames. The engine finds everything here by name.

Code here is traced with no guards on its globals, so it must not read any that can change.
"""

import builtins
import collections
import operator
import sys
import types

from vkcompile import _config as config
from vkcompile import _errors as errors
from vkcompile import _logs as logs
from vkcompile import _policy as policy
from vkcompile import _sources as sources
from vkcompile import _torch_compile as torch_compile
from vkcompile._sources import callable_name, describe, make_stub
from vkcompile._standins import (
    aggregates,
    containers,
    conversions,
    exceptions,
    generators,
    instructions,
    intrinsics,
    iterators,
    lazy,
    markers,
    matching,
    natives,
    operators,
    protocols,
    pytorch,
    registry,
)

__all__ = [
    "aggregates",
    "builtins",
    "callable_name",
    "collections",
    "config",
    "containers",
    "conversions",
    "describe",
    "errors",
    "exceptions",
    "generators",
    "instructions",
    "intrinsics",
    "iterators",
    "lazy",
    "logs",
    "make_stub",
    "markers",
    "matching",
    "natives",
    "operator",
    "operators",
    "policy",
    "protocols",
    "pytorch",
    "registry",
    "sources",
    "sys",
    "torch_compile",
    "types",
]
