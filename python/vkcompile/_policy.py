"""Decides, for each Python function, whose it is and whether it is traced."""

import enum
import inspect
import os
from types import CodeType, TracebackType
from typing import Any

import torch

from vkcompile import _builtin
from vkcompile._engine import BREAK_KINDS
from vkcompile._standins import (
    caches,
    copying,
    custom_functions,
    library,
    markers,
    optimizers,
    pytorch,
    training,
)
from vkcompile._standins.registry import Function


class Origin(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    ENGINE = 2


type Rules = dict[str, str | Function | None]

_PACKAGE = os.path.dirname(__file__) + os.sep
_TORCH = os.path.dirname(torch.__file__) + os.sep
_STANDARD = os.path.dirname(enum.__file__) + os.sep  # in Pyodide, a zip file
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR | inspect.CO_ITERABLE_COROUTINE

_INSPECT_TESTS = [
    "isclass",
    "isfunction",
    "ismethod",
    "isgenerator",
    "isgeneratorfunction",
    "_has_code_flag",
    "_signature_is_functionlike",
]
_SIGNATURE_PARTS = [
    "BoundArguments",
    "Parameter",
    "Signature",
    "_ParameterKind",
    "_signature_bound_method",
    "_signature_from_callable",
    "_signature_from_function",
    "_signature_get_partial",
    "get_annotations",
    "signature",
    "unwrap",
]

# A rule names a module, or a function after a colon, and the longest that fits applies. It gives a
# kind of break, a replacement, or None to trace. Tracing into code that must break anyway would
# turn one break at the user's line into many.
_STANDARD_RULES: Rules = {
    "": "OpaqueCall",
    **dict.fromkeys(
        [
            "abc",
            "_collections_abc",
            "collections",
            "contextlib",
            "copy",
            "copyreg:__newobj__",
            "dataclasses",
            "enum",
            "functools",
            "numbers",
            "operator",
            "os:_Environ.__getitem__",
            "os:_createenviron.<locals>",
            "os:_create_environ_mapping.<locals>",
            "os:getenv",
            "types",
            "typing:cast",
        ]
    ),
    **dict.fromkeys(
        ["logging", "pathlib", "pprint", "subprocess", "traceback", "warnings"], "InputOutput"
    ),
    **dict.fromkeys(
        [
            "collections:namedtuple",
            "dataclasses:dataclass",
            "dataclasses:make_dataclass",
            "enum:EnumType._create_",
            "types:new_class",
        ],
        "ClassDefinition",
    ),
    "collections:namedtuple.<locals>": None,
    **{f"logging:{owner}{name}": None for owner in ("", "Logger.") for name in caches.LOG_CALLS},
    **dict.fromkeys(
        [
            "logging:LoggerAdapter",
            "logging:getLogger",
            "logging:Logger.getChild",
            "logging:Logger.getEffectiveLevel",
            "logging:Logger.hasHandlers",
        ]
    ),
    **{f"inspect:{name}": None for name in _INSPECT_TESTS + _SIGNATURE_PARTS},
    "copy:deepcopy": copying.deepcopy,
    "typing:_TypedCacheSpecialForm.__getitem__": library.subscript_type,
    "typing:_tp_cache.<locals>.decorator.<locals>": library.subscript_type,
    **dict.fromkeys(["typing:get_args", "typing:get_origin"], library.inspect_type),
    "dataclasses:asdict": "OpaqueCall",
    "dataclasses:astuple": "OpaqueCall",
    "functools:lru_cache": "OpaqueCall",
    "importlib": "Import",
    "inspect:currentframe": "FrameInspection",
    "inspect:stack": "FrameInspection",
}
_MARKER_RULES: Rules = {
    "graph_break": "Requested",
    "step_unsupported": "StepUnsupported",
    "skip_frame": "SkipFrame",
}
_SIZE_MARKS = (
    "mark_dynamic maybe_mark_dynamic mark_static mark_static_address mark_unbacked".split()
)
_TORCH_RULES: Rules = {
    "": None,
    **dict.fromkeys(
        [
            "_dynamo",
            "_functorch",
            "_higher_order_ops",
            "_inductor",
            "_library",
            "_ops",
            "autograd/profiler",
            "compiler",
            "cuda",
            "distributed",
            "export",
            "fx",
            "jit",
            "profiler",
            "random",
            "utils/_config_module",
            "utils/data",
        ],
        "OpaqueCall",
    ),
    **{f"_dynamo/decorators:{name}": kind for name, kind in _MARKER_RULES.items()},
    **dict.fromkeys(
        [
            "compiler:is_compiling",
            "compiler:is_dynamo_compiling",
            "_dynamo/external_utils:is_compiling",
            "_utils:is_compiling",
        ],
        markers.is_compiling,
    ),
    **dict.fromkeys(["compiler:allow_in_graph", "compiler:disable"]),
    **dict.fromkeys(["compiler:is_exporting", "jit:annotate", "jit/_trace:is_tracing"]),
    **dict.fromkeys(
        [
            "_tensor_str",
            "_tensor:Tensor.__repr__",
            "_tensor:Tensor.__array__",
            "_tensor:Tensor.__contains__",
        ],
        "TensorToPython",
    ),
    **dict.fromkeys(
        [
            "autograd/function",
            "autograd/functional",
            "autograd/graph",
            "utils/checkpoint",
            "_tensor:Tensor.register_hook",
        ],
        "AutogradCall",
    ),
    **dict.fromkeys(
        ["autograd:backward", "autograd:grad", "_tensor:Tensor.backward"], training.differentiate
    ),
    **dict.fromkeys(
        ["autograd/function:FunctionCtx", "autograd/function:once_differentiable.<locals>"]
    ),
    "autograd/profiler:record_function.__init__": None,
    "autograd/profiler:record_function.__enter__": optimizers.enter_range,
    "autograd/profiler:record_function.__exit__": optimizers.exit_range,
    "fx/experimental/symbolic_shapes:expect_true": None,
    **dict.fromkeys(
        [
            "__init__:get_default_device",
            "cuda:is_available",
            "distributed:is_available",
            "distributed/distributed_c10d:get_rank",
            "distributed/distributed_c10d:get_world_size",
            "distributed/distributed_c10d:is_initialized",
            "torch_version:TorchVersion._cmp_wrapper",
        ],
        pytorch.ask_on_each_run,
    ),
    "utils/checkpoint:checkpoint": custom_functions.checkpoint,
    "_compile:_disable_dynamo.<locals>.inner": markers.call_wrapped,
    **{f"_dynamo/decorators:{name}": markers.ignore_hint for name in _SIZE_MARKS},
    "_dynamo/decorators:error_on_graph_break": markers.make_error_on_graph_break,
    "_dynamo/eval_frame:DisableContext": "Disabled",
    "_dynamo/external_utils:get_nonrecursive_disable_wrapper.<locals>": markers.call_skipped,
    "_dynamo/external_utils:wrap_dunder_call_ctx_manager.<locals>": markers.call_in_context,
    "autograd/grad_mode:inference_mode.__enter__": "TorchModeActive",
    "autograd/grad_mode:inference_mode.__exit__": "TorchModeActive",
    "overrides:handle_torch_function": "UnusualTensor",
    "serialization": "InputOutput",
}
if not _builtin.is_active():
    from vkcompile._standins import attention

    _TORCH_RULES["nn/attention:sdpa_kernel"] = attention.choose_attention_kernels
_OWN_RULES: Rules = {
    "": "OpaqueCall",
    "_standins": None,
    "_controls": None,
    "_compiled:CompiledFunction.__get__": None,
    "_compiled:CompiledModule": None,
    "_compiled:_with_compiled_calls": pytorch.keep_method,
    **{f"_controls:{name}": kind for name, kind in _MARKER_RULES.items()},
    **{f"_size_marks:{name}": markers.ignore_hint for name in _SIZE_MARKS},
    **dict.fromkeys(
        [
            "_resident:DeviceTensor",
            "_resident:text_of",
            "_resident:_on_loan",
            "_resident:_address",
            "_resident_memory:to_host",
        ],
        "TensorToPython",
    ),
    **dict.fromkeys(
        [
            "_resident:DeviceTensor.__format__",
            "_resident:DeviceTensor.__repr__",
            "_resident:DeviceTensor.cpu",
            "_resident:DeviceTensor.to",
            "_resident:DeviceTensor.data",
            "_resident:_names_the_host",
        ]
    ),
    "_resident_memory:assign_data": training.assign_resident_data,
    "_controls:is_compiling": markers.is_compiling,
    "_install:_ignore_hint": None,
    "_controls:_wrap.<locals>.disabled": "Disabled",
    "_controls:_wrap.<locals>.skipped": markers.call_skipped,
    "_controls:simulate_engine_bug": "EngineBug",
    "_entries:_ModuleHook.__get__": markers.no_compiled_call,
}
_INSTALLED_RULES: Rules = {
    "": None,
    **dict.fromkeys(["numpy", "pandas", "scipy", "sklearn", "PIL", "_pytest"], "OpaqueCall"),
    **dict.fromkeys(["matplotlib", "rich", "tqdm", "wandb"], "InputOutput"),
}


def _apply(rules: Rules, path: str, code: CodeType) -> str | Function | None:
    module = path.removesuffix(".py").replace(os.sep, "/").removesuffix("/__init__")
    name = f"{module}:{code.co_qualname}"
    while name not in rules:
        name = name[: max(0, *map(name.rfind, "/:."))]
    return rules[name]


def origin_of(file: str) -> Origin:
    if file.startswith(_TORCH):  # the built-in one lies inside this package
        return Origin.LIBRARY
    if file.startswith(_PACKAGE):
        return Origin.ENGINE
    is_standard = file.startswith((_STANDARD, "<frozen ")) and "-packages" not in file
    return Origin.LIBRARY if is_standard else Origin.USER


def classify(code: CodeType) -> tuple[int, Any]:
    """The code's origin, and the number of a kind of break, a replacement or None."""
    file, origin = code.co_filename, origin_of(code.co_filename)
    if origin is Origin.ENGINE:
        treatment = _apply(_OWN_RULES, file.removeprefix(_PACKAGE), code)
    elif file.startswith(_TORCH):
        treatment = _apply(_TORCH_RULES, file.removeprefix(_TORCH), code)
    elif origin is Origin.LIBRARY:
        module = file.removeprefix("<frozen ").removesuffix(">").removeprefix(_STANDARD)
        treatment = _apply(_STANDARD_RULES, module, code)
    else:
        treatment = _apply(_INSTALLED_RULES, file.partition("-packages" + os.sep)[2], code)
    if code.co_flags & _ASYNC:
        treatment = "Coroutine"
    return int(origin), BREAK_KINDS[treatment] if isinstance(treatment, str) else treatment


def disabled_by_pytorch(wrapper: Function) -> object:
    """What `wrapper` wraps, if TorchDynamo put it around part of an optimizer."""
    wrapped = getattr(wrapper, "__wrapped__", None)
    has_reason = getattr(wrapper, "_torchdynamo_disable_msg", None) is not None
    is_optimizers = inspect.isfunction(wrapped) and str(wrapped.__module__).startswith(
        "torch.optim."
    )
    return wrapped if has_reason and is_optimizers else None


def is_pure_hash(code: CodeType) -> bool:
    return code in (enum.Enum.__hash__.__code__, torch.Tensor.__hash__.__code__)


def hide_frames(error: BaseException) -> None:
    """Takes this package's frames out of an exception's traceback."""
    kept: list[TracebackType] = []
    entry = error.__traceback__
    while entry is not None:
        if origin_of(entry.tb_frame.f_code.co_filename) is not Origin.ENGINE:
            kept.append(entry)
        entry = entry.tb_next
    for outer in reversed(kept):
        outer.tb_next, entry = entry, outer
    BaseException.with_traceback(error, entry)
