"""What TorchDynamo 2.14 does, with default settings, about each thing that a program can call."""

import _thread
import bisect
import builtins
import enum
import warnings
from typing import NamedTuple

import torch


class Cause(NamedTuple):
    gb_id: str
    # `{}` stands for the callee's name.
    reason: str
    hint: str
    # No function resumes after it, whatever the instruction.
    is_fatal: bool = False


class Verdict(enum.Enum):
    # No break here, and none for what the callee does in turn.
    TRACED = enum.auto()
    # Also traced, but its result becomes a tensor, so a branch on that is a break.
    TRACED_AS_TENSOR = enum.auto()
    # As above, for an integer, which is then no use as an index or a size either.
    TRACED_AS_INTEGER = enum.auto()


_CALL_OUTSIDE = "Call it before or after the compiled function, and pass the result in."
_GUARD_OUTPUT = "Put it under `if not torch.compiler.is_compiling():`, or move it to the caller."

BRANCH = Cause(
    "GB0170",
    "a branch on a tensor's value",
    "Compute both sides and choose with torch.where, or use torch.cond.",
)
BRANCH_ON_TRACED = Cause(
    "GB0170",
    "a branch on the result of {}(), which it traces as a tensor",
    "Make the choice before the compiled call and pass it in, or use torch.where.",
)
NUMBER_FROM_TRACED = Cause(
    "GB0124",
    "the result of {}(), which it traces as a tensor, is needed as a number",
    "Draw the number before the compiled call and pass it in.",
)
SLICE_BY_TENSOR = Cause(
    "GB0124",
    "a slice's bound is a tensor",
    "Use a mask, or index with `start + torch.arange(length)`.",
    is_fatal=True,
)
SCALAR = Cause(
    "GB0124",
    "a tensor is read as a Python number",
    "Keep the value as a tensor, or set torch._dynamo.config.capture_scalar_outputs = True.",
)
DATA = Cause(
    "GB0033",
    "{}() needs a tensor's data",
    "Use an op that returns a tensor, such as (a == b).all(), and read it after the call.",
)
SHAPE = Cause(
    "GB0036",
    "the result's shape depends on a tensor's data",
    "Keep the shape fixed with torch.where, or set"
    " torch._dynamo.config.capture_dynamic_output_shape_ops = True.",
)
TENSOR_AS_INTEGER = Cause(
    "GB0033",
    "a tensor with no dimensions is used as an index or a size",
    "Index with a one-element tensor, as in x[i[None]], and keep sizes as Python integers.",
)
FLOAT_LIST = Cause(
    "GB0109", "tolist() of a tensor of floats", "Return the tensor and convert it in the caller."
)
ONE_HOT = Cause("GB0246", "one_hot() has to count the classes", "Pass num_classes.")
SORT = Cause("GB0207", "sorting by tensors' values", "Stack the keys and use torch.argsort.")
UNTRACED = Cause("GB0007", "it does not trace {}()", _CALL_OUTSIDE)
UNTRACED_METHOD = Cause("GB0156", "it does not trace {}()", _CALL_OUTSIDE)
NEW_LEAF = Cause(
    "GB0225",
    "a tensor is created with requires_grad=True",
    "Create the tensor outside the compiled function.",
)
GENERATOR_ARGUMENT = Cause(
    "GB0055",
    "an op is given a torch.Generator",
    "Drop the generator argument, or draw the numbers before the compiled call.",
)
SET_REQUIRES_GRAD = Cause(
    "GB0206", "requires_grad is assigned", "Set it before the compiled call, or use detach()."
)
GRAD_FN = Cause("GB0104", "grad_fn is read", "Test requires_grad instead.", is_fatal=True)
FOREIGN_ITERATOR = Cause(
    "GB0116", "a generator that was made outside", "Pass a list instead.", is_fatal=True
)
NATIVE_MANAGER = Cause(
    "GB0142",
    "a context manager that it does not know",
    "Put the `with` statement around the compiled call.",
    is_fatal=True,
)
COPY = Cause("GB4198", "deepcopy() of a tensor", "Use clone(), or make the copy outside.")
FAILED_IMPORT = Cause(
    "GB0069", "an import that may fail", "Import it at the top of the file.", is_fatal=True
)
REQUESTED = Cause("GB0025", "the program asks for a break", "Remove the call to graph_break().")
DISABLED = Cause("GB0098", "a call of a disabled function", "Remove disable() from the function.")
CLASS = Cause("GB8977", "a class is defined", "Define the class outside the compiled function.")

_OPTIMIZER = Cause(
    "GB0008",
    "it keeps optimizers and schedulers out of the caller's graph",
    "Compile the forward pass and the loss, and step the optimizer outside.",
)
_BUILTIN = Cause("GB0059", "it does not trace {}()", _GUARD_OUTPUT)
_LOGGING = Cause(
    "GB0291",
    "it does not trace logging",
    "Log from the caller, or add the method to torch._dynamo.config.ignore_logging_functions.",
)
_REPR = Cause("GB0569", "a tensor is turned into text", _GUARD_OUTPUT)
_SKIP = Cause("GB4297", "the program asks to skip it", "Remove the call to skip_frame().", True)
_STEP = Cause("GB4636", "the program asks to stop", "Remove the call to step_unsupported().", True)

type Rule = Cause | Verdict


def _each(rule: Rule, prefix: str, names: str) -> dict[str, Rule]:
    return {prefix + name: rule for name in names.split()}


# These ask a tensor for its truth, but it makes them into ops.
CHOOSERS = ("builtins.min", "builtins.max")
_SHAPE_OPS = "nonzero argwhere masked_select unique unique_consecutive bincount"

# For calls that matter even where vkcompile does not break. The longest prefix of a name applies.
ALWAYS: dict[str, Rule] = {
    "builtins.print": _BUILTIN,
    **dict.fromkeys(CHOOSERS, Verdict.TRACED),
    "_warnings.warn": UNTRACED._replace(hint=_GUARD_OUTPUT),
    "logging": _LOGGING,
    **_each(SCALAR, "torch.Tensor.", "item __int__ __float__ __index__ __contains__"),
    "torch.Tensor.__bool__": BRANCH,
    "torch.Tensor.tolist": FLOAT_LIST,
    "torch.Tensor.__repr__": _REPR,
    "torch.Tensor.__format__": Verdict.TRACED,
    **_each(Verdict.TRACED_AS_TENSOR, "torch.Tensor.", "numpy __array__"),
    **_each(DATA, "torch.Tensor.", "equal allclose cov corrcoef"),
    **_each(DATA, "torch.", "equal allclose cov corrcoef _assert testing"),
    **_each(SHAPE, "torch.Tensor.", _SHAPE_OPS),
    **_each(SHAPE, "torch.", _SHAPE_OPS),
    **_each(SHAPE, "torch.functional.", "_unique_impl _unique_consecutive_impl"),
    "torch._C._linalg.linalg_lstsq": SHAPE,
    "inspect.signature": UNTRACED,
    "vkcompile._standins.training._grad_fn": GRAD_FN,
    "vkcompile._standins.training._set_requires_grad": SET_REQUIRES_GRAD,
    "torch.device.__enter__": NATIVE_MANAGER,
    **_each(NATIVE_MANAGER, "_thread.", "lock.__enter__ RLock.__enter__"),
    "_bisect": UNTRACED,
    "torch.is_nonzero": DATA,
    "torch.nn.functional.ctc_loss": SHAPE,
    "torch.distributions.kl.kl_divergence": UNTRACED._replace(hint="Write out the formula."),
    "torch.Tensor.requires_grad_": Cause(
        "GB0125",
        "a tensor starts to require gradients",
        "Call requires_grad_() before the compiled call, or use torch.func.grad.",
    ),
    "torch.Tensor.random_": Cause("GB0107", "it does not trace {}()", "Use torch.randint_like."),
    "torch.Tensor.resize_": Cause("GB0126", "it does not trace {}()", "Use reshape or a slice."),
    "torch.Tensor.to_sparse": Cause("GB0277", "a sparse tensor", "Keep the tensor dense."),
    "torch.Tensor.retain_grad": Cause(
        "GB0108", "it does not trace {}()", "Return the tensor, and call it in the caller.", True
    ),
    **_each(
        Cause(
            "GB0123",
            "it does not trace backward()",
            "Return the loss and call backward() on it outside the compiled function.",
        ),
        "torch.",
        "Tensor.backward autograd.backward",
    ),
    "torch.autograd.grad": Cause(
        "GB9186", "it does not trace torch.autograd.grad()", "Use torch.func.grad."
    ),
    "torch.nn.parameter.Parameter.__new__": Cause(
        "GB0264", "a parameter is created", "Build modules and parameters in __init__."
    ),
    **_each(
        Cause(
            "GB0014",
            "it does not trace nn.RNN, nn.GRU or nn.LSTM",
            "Call the layer from a small function of its own, or loop over the matching cell.",
            is_fatal=True,
        ),
        "torch.nn.modules.rnn.",
        "RNN.forward GRU.forward LSTM.forward",
    ),
    **_each(UNTRACED, "torch.nn.utils.rnn.", "pack_padded_sequence pad_packed_sequence"),
    **_each(UNTRACED, "torch.nn.modules.module.Module.", "state_dict load_state_dict"),
    **_each(UNTRACED, "torch.", "random serialization sparse_coo_tensor cuda.synchronize"),
    **_each(NATIVE_MANAGER, "torch.", "random.fork_rng autograd.anomaly_mode"),
    "contextlib._RedirectStream.__init__": UNTRACED._replace(gb_id="GB0262", hint=_GUARD_OUTPUT),
    "torch.optim": _OPTIMIZER,
    "torch.utils.data.dataloader": Cause(
        "GB0008", "it does not trace a DataLoader", "Compile the loop's body, not the loop."
    ),
    **_each(REQUESTED, "", "torch._dynamo.decorators.graph_break vkcompile._controls.graph_break"),
    **_each(_SKIP, "", "torch._dynamo.decorators.skip_frame vkcompile._controls.skip_frame"),
    **_each(
        _STEP, "", "torch._dynamo.decorators.step_unsupported vkcompile._controls.step_unsupported"
    ),
}

# For calls that vkcompile leaves to CPython. One with no rule is a break for TorchDynamo too.
WHEN_UNTRACED: dict[str, Rule] = {
    **_each(
        Verdict.TRACED,
        "",
        "builtins torch vkcompile functools itertools operator _operator collections _collections"
        " dataclasses enum typing types abc contextlib importlib re copy string textwrap fractions"
        " heapq posixpath os.getenv os._Environ pathlib weakref _weakref inspect math cmath"
        " warnings.catch_warnings _contextvars.ContextVar.get random.Random.shuffle"
        " random.Random.sample random.Random.seed random.Random.__init__ _random.Random.__new__",
    ),
    **_each(Verdict.TRACED_AS_INTEGER, "random.Random.", "randint randrange"),
    **_each(Verdict.TRACED_AS_TENSOR, "", "_random.Random.random random.Random.uniform numpy"),
    **_each(DATA._replace(hint=_CALL_OUTSIDE), "numpy.", "random ndarray.tolist ndarray.item"),
    "numpy.generic.item": DATA,
    **_each(SHAPE, "numpy.", "unique nonzero argwhere flatnonzero bincount"),
    **_each(UNTRACED, "numpy.", "interp polyfit save savez savetxt load loadtxt"),
    **_each(_BUILTIN._replace(hint=_CALL_OUTSIDE), "builtins.", "input dir globals exec"),
    **_each(UNTRACED, "inspect.", "stack currentframe"),
    **_each(UNTRACED, "pathlib.", "_local.Path Path _abc.PathBase"),
    **_each(Verdict.TRACED, "pathlib.", "_local.Path.__new__ _local.Path.__init__ Path.__new__"),
    **_each(UNTRACED, "torch.", "Generator _C.Generator get_num_threads"),
    **_each(UNTRACED_METHOD, "", "_io datetime json pprint _hashlib"),
    "builtins.__build_class__": CLASS,
}

# Those of the above that matter even when a library makes the call.
COUNT_IN_LIBRARIES = (
    "torch.nn.",
    "torch.functional.",
    "torch.optim.",
    "torch.random.fork_rng",
    "torch.Tensor.__index__",
)

# After one of these, the breaking operation has not left a tensor to go on with.
GIVE_NO_TENSOR = {cause.gb_id for cause in (BRANCH, SCALAR, FLOAT_LIST, SORT, _BUILTIN, _LOGGING)}

SUBSCRIPTS = ("torch.Tensor.__getitem__", "torch.Tensor.__setitem__")
# Calls whose arguments decide.
BY_ARGUMENTS = [
    "torch._C._nn.one_hot",
    "builtins.sorted",
    "builtins.list.sort",
    "builtins.any",
    "builtins.all",
]

# Untraced calls that would read a tensor given to them as a number.
TAKES_NUMBERS = ("math.", "builtins.range", "builtins.str.__mod__", "builtins.round")
SEQUENCE_LOOKUPS = ("builtins.list.__getitem__", "builtins.tuple.__getitem__")
# NumPy's generators that it traces when they make an array.
ARRAY_SAMPLERS = ("rand", "randn", "random", "random_sample", "uniform", "normal")

# It can leave these and enter them again around a break.
RESUMABLE_MANAGERS = ("torch.", "contextlib.nullcontext.", "vkcompile.")


def _natives() -> list[object]:
    """The native callables among those that always matter."""
    found: list[object] = [builtins.print, min, max, any, all, sorted, list.sort, warnings.warn]
    found += [torch.Tensor.__getitem__, torch.Tensor.__setitem__]
    found += [torch.nn.functional.one_hot, torch.linalg.lstsq]
    found += [bisect.bisect_left, bisect.bisect_right]
    found += [_thread.LockType.__enter__, _thread.RLock.__enter__]
    for owner, prefix in [(torch.Tensor, "torch.Tensor."), (torch, "torch.")]:
        names = {name.removeprefix(prefix) for name in ALWAYS}
        found += [getattr(owner, name) for name in names.intersection(dir(owner))]
    return found


# The tracer reports each call of these, and each call with one of these keywords.
WATCHED = [*_natives(), "requires_grad", "generator"]


def find(rules: dict[str, Rule], name: str) -> Rule | None:
    while name and name not in rules:
        name = name.rpartition(".")[0]
    return rules.get(name)
