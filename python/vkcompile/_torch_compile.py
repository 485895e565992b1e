"""Predicts where torch.compile would break, from what this tracer saw.

The tracer logs sightings. The rules say which of them stop TorchDynamo, and `_Replay` follows each
stop up the call stack: TorchDynamo gives up inlining, breaks at the call, and compiles the callee
by itself, so one cause costs every caller a graph.
"""

import gc
import inspect
import itertools
import os
import re
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from vkcompile import _torch_compile_rules as rules
from vkcompile._engine import BREAK_KINDS
from vkcompile._policy import Origin, origin_of
from vkcompile._sources import locate
from vkcompile._torch_compile_bytecode import Listing
from vkcompile._torch_compile_rules import Cause, Rule, Verdict

WATCHED = rules.WATCHED

_KIND_NAMES = {number: name for name, number in BREAK_KINDS.items()}
_REFUSED_OP = ("TensorToPython", "UnknownTensorOp", "OperationRaises")
_ROOTS = {
    os.path.dirname(torch.__file__): "torch",
    os.path.dirname(__file__): "vkcompile",
    os.path.dirname(inspect.__file__): "",
}
# Reading the name of one of these runs none of the program's code.
_NATIVE_FUNCTIONS = {
    "builtin_function_or_method",
    "builtin_method",
    "method_descriptor",
    "classmethod_descriptor",
    "wrapper_descriptor",
    "method-wrapper",
    "cython_function_or_method",
    "ufunc",
    "_ArrayFunctionDispatcher",
}
_ITEMS_SEARCHED = 8
# How the tracer describes one.
_TENSOR = re.compile(r"(computed )?\w+\[.*\]")
_NUMPY_TO_NUMBER = re.compile(r"numpy\.\w+\.(__float__|__int__|item)")

_OBSTACLES = {
    "loop": "The break is in a loop. Move the loop's body into a function, and compile that.",
    "try": "The break is in a `try` block. Move it out of the block.",
    "with": "The break is in a `with` block. Move it out, or put the block around the call.",
    "generator": "The break is in a generator. Build a list instead.",
    "instruction": "It cannot resume in the middle of this operation. Use a plain function call.",
}


class Place(NamedTuple):
    """One frame of a sighting."""

    code: types.CodeType
    offset: int
    line: int
    is_user: bool
    # The variables that may hold a tensor or a module.
    tensors: list[str]
    # The bound methods on its value stack, which include each open `with` block's `__exit__`.
    methods: list[str]


class Sighting(NamedTuple):
    """A watched call, or one of our own breaks with the last call before it."""

    stack: list[Place]
    callee: str
    arguments: dict[int | str, str]
    takes_tensor: bool
    break_kind: int
    break_reason: str


class Entry(NamedTuple):
    file: str
    line: int
    function: str
    source: str
    skips_function: bool
    gb_id: str
    reason: str
    hints: list[str]
    cause_file: str
    cause_line: int


def _module_of(file: str) -> str:
    path = file.removeprefix("<frozen ").removesuffix(">")
    if "-packages" + os.sep in path and origin_of(file) is Origin.USER:
        path = path.partition("-packages" + os.sep)[2]
    elif origin_of(file) is Origin.USER:
        return "__main__"
    for root, package in _ROOTS.items():
        if path.startswith(root + os.sep):
            path = package + path.removeprefix(root)
    return path.removesuffix(".py").replace(os.sep, ".").removesuffix(".__init__").strip(".")


def _class_name(kind: type) -> str:
    module, name = (vars(type)[part].__get__(kind) for part in ("__module__", "__qualname__"))
    return f"{module}.{name}" if type(module) is str else str(name)


def name_of(callee: Any) -> str:
    """The dotted name by which the rules know a callable or a code object."""
    kind = type(callee)
    if callee is None:
        return ""
    if kind is types.FunctionType:
        return name_of(callee.__code__)
    if kind is types.CodeType:
        name = f"{_module_of(callee.co_filename)}.{callee.co_qualname}"
    elif issubclass(kind, type):
        name = _class_name(callee)
    elif _class_name(kind).rpartition(".")[2] not in _NATIVE_FUNCTIONS:
        name = _class_name(kind)
    elif owner := getattr(callee, "__objclass__", None):
        name = f"{_class_name(owner)}.{callee.__name__}"
    elif module := getattr(callee, "__module__", None):
        name = f"{module}.{callee.__name__}"
    else:
        bound_to = getattr(callee, "__self__", callee)
        owner = bound_to if issubclass(type(bound_to), type) else type(bound_to)
        name = f"{_class_name(owner)}.{callee.__name__}"
    return name.replace("._C.TensorBase.", ".Tensor.").replace("._tensor.Tensor.", ".Tensor.")


def watches(code: types.CodeType) -> bool:
    """Whether the tracer should log calls of this function."""
    return rules.find(rules.ALWAYS, name_of(code)) is not None


def holds_tensor(value: Any, depth: int = 3) -> bool:
    kind = type(value)
    if issubclass(kind, tuple):
        items: Iterator[Any] = tuple.__iter__(value)
    elif kind is types.CellType:
        items = iter(gc.get_referents(value))
    elif kind is list or kind is dict:
        items = iter(value.values() if kind is dict else value)
    else:
        return issubclass(kind, (torch.Tensor, torch.nn.Module))
    some = list(itertools.islice(items, _ITEMS_SEARCHED))
    return depth > 0 and any(holds_tensor(item, depth - 1) for item in some)


def _is_generator(place: Place) -> bool:
    return bool(place.code.co_flags & inspect.CO_GENERATOR)


def _rule_for_truth(listing: Listing, offset: int, decider: Sighting | None) -> Rule | None:
    """A tensor is asked for its truth. In a few places TorchDynamo turns that into an op."""
    if listing.is_plain_assert(offset) or listing.at(offset).opname == "CONTAINS_OP":
        return None
    if decider is None:
        return rules.BRANCH
    if decider.callee in rules.CHOOSERS:
        return None
    # any() or all() would be stopped with its generator half run.
    return rules.BRANCH._replace(is_fatal=decider.arguments.get(0) == "<generator>")


def _takes_computed_integer(sighting: Sighting) -> bool:
    receiver = 0 if sighting.callee.startswith("torch.Tensor.") else None
    stored = 2 if sighting.callee in rules.SUBSCRIPTS else None
    return sighting.callee.startswith("torch.") and any(
        "computed int64[]" in text
        for position, text in sighting.arguments.items()
        if position not in (receiver, stored)
    )


def _rule_for_arguments(callee: str, arguments: dict[int | str, str]) -> Rule | None:
    if callee.endswith(".one_hot"):
        classes = arguments.get(1, arguments.get("num_classes", "-1"))
        return rules.ONE_HOT if classes == "-1" else None
    if callee.startswith("torch.") and arguments.get("generator", "None") != "None":
        return rules.GENERATOR_ARGUMENT
    if callee.rpartition(".")[0] == "torch" and arguments.get("requires_grad") == "True":
        return rules.NEW_LEAF
    return None


def _rule_for_untraced_call(sighting: Sighting) -> Rule:
    callee, arguments = sighting.callee, sighting.arguments
    is_tensor = [_TENSOR.fullmatch(text) is not None for text in arguments.values()]
    if callee.startswith(rules.TAKES_NUMBERS) and any(is_tensor):
        return rules.SCALAR
    if callee in rules.SEQUENCE_LOOKUPS and any(is_tensor):
        return rules.SCALAR
    if callee == "copy.deepcopy" and sighting.takes_tensor:
        return rules.COPY
    if callee.startswith("numpy.random.") and callee.endswith(rules.ARRAY_SAMPLERS):
        takes_bounds = callee.endswith(("uniform", "normal"))
        # The first argument is the generator.
        if len(arguments) > (3 if takes_bounds else 1) or "size" in arguments:
            return Verdict.TRACED_AS_TENSOR
    return rules.find(rules.WHEN_UNTRACED, callee) or rules.UNTRACED


def _rule_for_break(sighting: Sighting, listing: Listing, offset: int) -> Rule | None:
    """Whether one of our own breaks is also one of TorchDynamo's."""
    instruction, kind = listing.at(offset), _KIND_NAMES[sighting.break_kind]
    if instruction.opname == "STORE_ATTR":
        return rules.SET_REQUIRES_GRAD if instruction.argval == "requires_grad" else None
    if instruction.opname == "BEFORE_WITH":
        is_known = sighting.callee.startswith(("torch.", "warnings."))
        return None if is_known else rules.NATIVE_MANAGER
    is_subscript = sighting.callee in rules.SUBSCRIPTS
    match kind:
        case "DataDependentShape":
            is_fixed = instruction.opname == "STORE_SUBSCR" or "output_size" in sighting.arguments
            return None if is_fixed else rules.SHAPE
        case _ if kind in _REFUSED_OP and is_subscript and listing.has_slice(offset):
            return rules.SLICE_BY_TENSOR
        case "Disabled":
            return rules.DISABLED
        case "Import" if any(block == "try" for block, _ in listing.blocks(offset)):
            return rules.FAILED_IMPORT
        case "OpaqueIterator" if "<generator>" in sighting.break_reason:
            return rules.FOREIGN_ITERATOR
        case "OpaqueCall" | "InputOutput" | "FrameInspection" | "ClassDefinition":
            return _rule_for_untraced_call(sighting)
    return None


class _Replay:
    """Goes through the sightings in order, with the state that TorchDynamo keeps for a function."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, int], Entry] = {}
        self._listings: dict[int, Listing] = {}
        # By the id of a function's code: where it has broken, and after where it is not compiled.
        self._breaks: dict[int, set[int]] = {}
        self._abandoned: dict[int, int] = {}
        # By call stack: the first callee with a rule, which decides for all that it does in turn.
        self._deciders: dict[tuple[tuple[int, int], ...], Sighting] = {}
        # The functions that have made an array of a tensor. Elsewhere NumPy works on constants.
        self._shares_with_numpy: set[int] = set()

    def _listing(self, place: Place) -> Listing:
        if id(place.code) not in self._listings:
            self._listings[id(place.code)] = Listing(place.code)
        return self._listings[id(place.code)]

    def add(self, sighting: Sighting) -> None:
        stack = [place for place in sighting.stack if place.is_user]
        if not stack:
            return
        key = tuple((id(place.code), place.offset) for place in stack)
        rule = self._rule(sighting, stack[-1], self._deciders.get(key))
        if rule is not None or sighting.callee in rules.BY_ARGUMENTS:
            self._deciders.setdefault(key, sighting)
        if isinstance(rule, Cause):
            self._stop(stack, rule, sighting.callee)
        elif rule in (Verdict.TRACED_AS_TENSOR, Verdict.TRACED_AS_INTEGER):
            self._follow_result(stack, rule is Verdict.TRACED_AS_INTEGER, sighting.callee)

    def _follow_result(self, stack: list[Place], is_integer: bool, callee: str) -> None:
        """Stops at the first use of a traced result that needs its value."""
        place = stack[-1]
        if callee.startswith("torch.Tensor."):
            self._shares_with_numpy.add(id(place.code))
        listing = self._listing(place)
        for use in listing.uses(place.offset):
            is_branch = listing.is_branch(use.offset)
            if is_branch or (is_integer and listing.needs_integer(use.offset)):
                line = (use.positions and use.positions.lineno) or place.line
                cause = rules.BRANCH_ON_TRACED if is_branch else rules.NUMBER_FROM_TRACED
                stack = [*stack[:-1], place._replace(offset=use.offset, line=line)]
                self._stop(stack, cause, callee)
                return

    def _rule(self, sighting: Sighting, place: Place, decider: Sighting | None) -> Rule | None:
        callee, listing = sighting.callee, self._listing(place)
        rule = rules.find(rules.ALWAYS, callee)
        is_refused = _KIND_NAMES.get(sighting.break_kind) in _REFUSED_OP
        if (is_refused or callee in rules.SUBSCRIPTS) and _takes_computed_integer(sighting):
            return rule or rules.TENSOR_AS_INTEGER
        if sighting.stack[-1] is not place:
            # TorchDynamo has its own ways with what libraries do, but for these.
            return rule if callee.startswith(rules.COUNT_IN_LIBRARIES) else None
        if rule is rules.BRANCH:
            return _rule_for_truth(listing, place.offset, decider)
        if rule is rules.FLOAT_LIST and "int" in sighting.arguments.get(0, ""):
            return None if sighting.arguments[0] == "int64[]" else rules.DATA
        if callee in ("builtins.min", "builtins.max") and "key" in sighting.arguments:
            return None  # comparing the keys is then a branch like any other
        if rule is not None:
            return rule
        if not sighting.break_kind:
            return _rule_for_arguments(callee, sighting.arguments)
        if decider and decider.callee in ("builtins.sorted", "builtins.list.sort"):
            return rules.SORT if sighting.takes_tensor else None
        if id(place.code) in self._shares_with_numpy and _NUMPY_TO_NUMBER.fullmatch(callee):
            return rules.DATA
        return _rule_for_break(sighting, listing, place.offset)

    def _obstacle(self, place: Place, callee: Place | None) -> str | None:
        """What keeps a function from resuming after a break at this place."""
        if _is_generator(place) or (callee is not None and _is_generator(callee)):
            return "generator"
        listing, offset = self._listing(place), place.offset
        for method in place.methods:
            if method.endswith(".__exit__") and not method.startswith(rules.RESUMABLE_MANAGERS):
                return "with"
        for block, start in listing.blocks(place.offset):
            if block == "try":
                return "try"
            # It leaves a whole comprehension to Python, and resumes after that.
            if block == "comprehension" and listing.is_list_item(place.offset, start):
                offset = start
        if listing.is_in_loop(offset):
            return "loop"
        return None if offset != place.offset or listing.is_resumable(offset) else "instruction"

    def _is_traced_from(self, place: Place) -> bool:
        """Whether a trace that starts in this frame would still come to this place."""
        code = id(place.code)
        broken = self._breaks.get(code, set())
        if place.offset in broken or place.offset > self._abandoned.get(code, place.offset):
            return False
        return not _is_generator(place) and _is_worth_compiling(place.code, bool(place.tensors))

    def _stop(self, stack: list[Place], cause: Cause, callee: str) -> None:
        roots = [place for place in stack if self._is_traced_from(place)]
        if not roots:
            return
        origin = stack[-1]
        stack = stack[stack.index(roots[0]) :]
        for place, inner in itertools.zip_longest(stack, stack[1:]):
            obstacle = self._obstacle(place, inner)
            skips = obstacle is not None or (cause.is_fatal and inner is None)
            if place in roots:
                self._settle(place, skips, inner is None and cause.gb_id in rules.GIVE_NO_TENSOR)
            reason = cause.reason.format(_short(callee))
            hints = [cause.hint] + ([_OBSTACLES[obstacle]] if obstacle else [])
            if inner is not None:
                reason = f"it cannot inline {inner.code.co_qualname}(): {reason}"
            file, line = place.code.co_filename, place.line
            known = self.entries.get((file, line))
            if known is None or (skips and not known.skips_function):
                self.entries[file, line] = Entry(
                    file=file,
                    line=line,
                    function=place.code.co_qualname,
                    source=locate(place.code, place.offset, line)[3],
                    skips_function=skips,
                    gb_id=cause.gb_id,
                    reason=reason,
                    hints=hints,
                    cause_file=origin.code.co_filename,
                    cause_line=origin.line,
                )

    def _settle(self, place: Place, skips: bool, gives_no_tensor: bool) -> None:
        code = id(place.code)
        broken = self._breaks.setdefault(code, set())
        if skips:
            self._abandoned[code] = max((at for at in broken if at < place.offset), default=-1)
        elif gives_no_tensor:
            # What follows a break is a new function to TorchDynamo, with only the live variables.
            listing, cells = self._listing(place), place.code.co_cellvars + place.code.co_freevars
            live = (v in cells or listing.is_read_after(place.offset, v) for v in place.tensors)
            if not _is_worth_compiling(place.code, any(live)):
                self._abandoned[code] = place.offset
        broken.add(place.offset)


def _is_worth_compiling(code: types.CodeType, has_tensors: bool) -> bool:
    """TorchDynamo passes over a function that neither holds a tensor nor names its libraries."""
    return has_tensors or not {"torch", "nn", "F", "np", "numpy"}.isdisjoint(code.co_names)


def _short(callee: str) -> str:
    parts = callee.removeprefix("builtins.").split(".")
    return ".".join(part.removeprefix("_") if part == parts[0] else part for part in parts[-2:])


def view(sightings: list[Sighting]) -> Iterator[Entry]:
    """One entry for each line, in the order of the source."""
    replay = _Replay()
    for sighting in sightings:
        replay.add(sighting)
    return (entry for _, entry in sorted(replay.entries.items()))
