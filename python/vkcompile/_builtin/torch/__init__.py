"""vkcompile's built-in subset of PyTorch."""

# Each part needs the names that those before it have put here.
# ruff: noqa: E402, F401, I001

import importlib
from math import e, inf, nan, pi
from typing import Any

from vkcompile._engine import builtin as _core

from torch import _C, _natives, _subset, _types, return_types
from torch._types import device, dtype, finfo, iinfo, layout, memory_format

__version__ = "2.14.0+vkcompile"

Size = _core.Size
newaxis = None
strided = layout("strided")
preserve_format, contiguous_format, channels_last, channels_last_3d = map(
    memory_format, ["preserve_format", "contiguous_format", "channels_last", "channels_last_3d"]
)
_ALIASES = dict(
    short="int16", int="int32", long="int64", half="float16", float="float32", double="float64"
)
globals().update(
    _types.BY_NAME, **{alias: _types.BY_NAME[name] for alias, name in _ALIASES.items()}
)

from torch._C import (
    get_autocast_dtype,
    get_default_dtype,
    is_autocast_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
    set_autocast_dtype,
    set_autocast_enabled,
    set_default_dtype,
)
from torch._tensor import Tensor
from torch import _data, autograd, random
from torch import _data_dependent, _other_forms, _recovery, _subscripts
from torch.amp import autocast
from torch.autograd import enable_grad, inference_mode, no_grad, set_grad_enabled
from torch.random import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

globals().update(vars(_natives.functions) | globals() | _other_forms.TYPED_TENSORS)
_core.connect(_recovery.recover, autograd._history.run_tracked, random.next_seed)

from torch.functional import *  # noqa: F403
from torch import _dynamo, compiler, cuda, fft, linalg, special
from torch import _absent
from torch.compiler import compile, cond, while_loop

_LAZY_MODULES = (
    "_higher_order_ops",
    "backends",
    "_logging",
    "nn",
    "optim",
    "serialization",
    "testing",
    "utils",
)
_LAZY_NAMES = {"load": "serialization", "save": "serialization", "set_printoptions": "_tensor_str"}


def get_default_device() -> device:
    return device("cpu")


def set_float32_matmul_precision(precision: str) -> None:
    """It only permits less precision, which no kernel makes use of."""
    if precision not in ("highest", "high", "medium"):
        raise RuntimeError(f"precision must be 'highest', 'high' or 'medium', not {precision!r}")


def __getattr__(name: str) -> Any:
    if name in _LAZY_NAMES:
        return getattr(importlib.import_module(f"torch.{_LAZY_NAMES[name]}"), name)
    if name in _LAZY_MODULES:
        return importlib.import_module(f"torch.{name}")
    raise _subset.missing(f"torch.{name}")
