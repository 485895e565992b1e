"""What a function's bytecode says about how TorchDynamo would fare in it."""

import dis
import itertools
from collections.abc import Iterator
from types import CodeType

from vkcompile._sources import disassemble, special_name

_BRANCHES = {"POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE"}
_RETURNS = {"RETURN_VALUE", "RETURN_CONST"}
_CALLS = {"CALL", "CALL_KW", "CALL_FUNCTION_EX"}
# TorchDynamo can leave one of these to Python and go on after it.
_RESUMABLE = {*_CALLS, "BINARY_SUBSCR", "STORE_SUBSCR", "STORE_ATTR"}
_SLICES = {"BINARY_SLICE", "STORE_SLICE", "BUILD_SLICE"}
_ARITHMETIC = {"BINARY_OP", "COMPARE_OP", "BUILD_TUPLE", "BUILD_LIST"}


def _variable_accesses(instruction: dis.Instruction) -> Iterator[tuple[str, str]]:
    """("LOAD" or "STORE", name), twice for a paired instruction such as STORE_FAST_LOAD_FAST."""
    if "_FAST" in instruction.opname or "_DEREF" in instruction.opname:
        verbs = [word for word in instruction.opname.split("_") if word in ("LOAD", "STORE")]
        names = instruction.argval
        yield from zip(verbs, names if isinstance(names, tuple) else (names,), strict=False)


def _replaces_top(instruction: dis.Instruction) -> bool:
    """Whether what it leaves on top of the stack is something other than arithmetic on it."""
    is_attribute = instruction.opname == "LOAD_ATTR"
    return is_attribute or instruction.opname in {*_RESUMABLE, *_SLICES, "IS_OP", "CONTAINS_OP"}


def _start(instruction: dis.Instruction) -> tuple[int, int]:
    """Where its expression starts in the source."""
    at = instruction.positions
    return (at.lineno or 0, at.col_offset or 0) if at else (0, 0)


class Listing:
    """One function's instructions. Its methods take an instruction's offset."""

    def __init__(self, code: CodeType) -> None:
        bytecode = disassemble(code)
        self._handlers = bytecode.exception_entries  # type: ignore[attr-defined]
        self._instructions: list[dis.Instruction] = []
        self._index: dict[int, int] = {}
        self._last_read: dict[str, int] = {}
        for each in bytecode:
            self._index[each.offset] = len(self._instructions)
            if each.opname not in ("EXTENDED_ARG", "NOT_TAKEN"):
                self._instructions.append(each._replace(opname=special_name(each)))
            for verb, name in _variable_accesses(each):
                if verb == "LOAD":
                    self._last_read[name] = each.offset
        # TorchDynamo takes for a loop any jump back that comes before the next return.
        self._in_loop: set[int] = set()
        earliest_target = len(code.co_code)
        for each in reversed(self._instructions):
            if each.opname in _RETURNS:
                earliest_target = len(code.co_code)
            elif each.opcode in dis.hasjrel:
                earliest_target = min(earliest_target, each.argval)
            if earliest_target < each.offset:
                self._in_loop.add(each.offset)

    def at(self, offset: int) -> dis.Instruction:
        return self._instructions[self._index[offset]]

    def _after(self, offset: int, step: int = 1) -> Iterator[dis.Instruction]:
        end = len(self._instructions) if step > 0 else -1
        return (self._instructions[i] for i in range(self._index[offset] + step, end, step))

    def _names(self, offset: int, count: int) -> list[str]:
        """The next few operations, less the one that makes a bool for a jump, if there is one."""
        start = self._index[offset]
        names = [each.opname for each in self._instructions[start : start + count + 1]]
        return names[1:] if names[0] in ("TO_BOOL", "COMPARE_OP") else names[:count]

    def is_branch(self, offset: int) -> bool:
        return self._names(offset, 1)[0] in _BRANCHES

    def needs_integer(self, offset: int) -> bool:
        """Whether it is a call, a subscript or a slice."""
        return self.at(offset).opname in {*_CALLS, *_SLICES, "BINARY_SUBSCR"}

    def is_resumable(self, offset: int) -> bool:
        return self.at(offset).opname in _RESUMABLE or self.is_branch(offset)

    def has_slice(self, offset: int) -> bool:
        """Whether it is a subscript with a slice, alone or in a tuple."""
        subscript = self.at(offset)
        operands = itertools.takewhile(
            lambda each: _start(each) >= _start(subscript), self._after(offset, step=-1)
        )
        return any(each.opname in _SLICES for each in (subscript, *operands))

    def is_plain_assert(self, offset: int) -> bool:
        """`assert value`, with a literal message or none."""
        match self._names(offset, 5):
            case ["POP_JUMP_IF_TRUE", "LOAD_ASSERTION_ERROR", *rest]:
                return rest[0] == "RAISE_VARARGS" or rest == ["LOAD_CONST", "CALL", "RAISE_VARARGS"]
        return False

    def blocks(self, offset: int) -> Iterator[tuple[str, int]]:
        """The "with", "comprehension" and "try" blocks around it, inside out, and their starts."""
        while entry := next((e for e in self._handlers if e.start <= offset < e.end), None):
            start = min(e.start for e in self._handlers if e.target == entry.target)
            match self._names(entry.target, 2):
                case ["PUSH_EXC_INFO", "WITH_EXCEPT_START"]:
                    yield "with", start
                case ["SWAP", "POP_TOP"]:
                    yield "comprehension", start
                case _:
                    yield "try", start
                    return
            offset = self._instructions[self._index[start] - 1].offset

    def is_list_item(self, offset: int, comprehension: int) -> bool:
        """Whether the comprehension builds a list, and this is no test of its `if` clause."""
        if self.at(comprehension).opname != "BUILD_LIST":
            return False
        if not self.is_branch(offset):
            return True
        rest = itertools.takewhile(lambda each: each.opname != "LIST_APPEND", self._after(offset))
        return all(each.opname != "JUMP_BACKWARD" for each in rest)

    def is_in_loop(self, offset: int) -> bool:
        return self.at(offset).offset in self._in_loop

    def is_read_after(self, offset: int, variable: str) -> bool:
        return self._last_read.get(variable, -1) > offset

    def uses(self, offset: int) -> Iterator[dis.Instruction]:
        """The instructions that take its result, or arithmetic on it, in the source's order."""
        derived: set[str] = set()
        # How many values lie above the deepest derived one on the stack, if there is one.
        above: int | None = 0
        for each in self._after(offset):
            if above is None and not any(self.is_read_after(each.offset - 1, v) for v in derived):
                return
            accesses = list(_variable_accesses(each))
            for verb, name in accesses:
                if verb == "STORE":
                    (derived.add if above == 0 else derived.discard)(name)
                    above = above - 1 if above else None
                elif above is not None:
                    above += 1
                elif name in derived:
                    above = 0
            if accesses or above is None:
                continue
            above += dis.stack_effect(each.opcode, each.arg, jump=False)
            if each.opname in _ARITHMETIC:
                above = max(above, 0)
            elif above < 0 or (above == 0 and _replaces_top(each)):
                above = None
                yield each
