"""Everything that the engine looks up by name. Importing it registers the stand-ins."""

import builtins
import collections
import operator
import sys
import types

from vkcompile import _config as config
from vkcompile import _control_flow
from vkcompile import _errors as errors
from vkcompile import _logs as logs
from vkcompile import _object_names as object_names
from vkcompile import _policy as policy
from vkcompile import _size_marks as size_marks
from vkcompile import _sources as sources
from vkcompile import _torch_compile as torch_compile
from vkcompile._sources import callable_name, describe, make_stub
from vkcompile._standins import (
    aggregates,
    combinators,
    containers,
    control_flow,
    conversions,
    exceptions,
    generators,
    instructions,
    intrinsics,
    iterators,
    late_numbers,
    lazy,
    library,
    markers,
    matching,
    natives,
    operators,
    output,
    protocols,
    pytorch,
    registry,
    training,
)

__all__ = [
    "_control_flow",
    "aggregates",
    "builtins",
    "callable_name",
    "collections",
    "config",
    "combinators",
    "containers",
    "control_flow",
    "conversions",
    "describe",
    "errors",
    "exceptions",
    "generators",
    "instructions",
    "intrinsics",
    "iterators",
    "late_numbers",
    "lazy",
    "library",
    "logs",
    "make_stub",
    "markers",
    "matching",
    "natives",
    "object_names",
    "operator",
    "operators",
    "output",
    "policy",
    "protocols",
    "pytorch",
    "registry",
    "size_marks",
    "sources",
    "sys",
    "torch_compile",
    "training",
    "types",
]
