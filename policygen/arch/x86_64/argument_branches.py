"""Finds the jumps in a function that depend only on one of its arguments."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from iced_x86 import Code, ConditionCode, Instruction, MemorySizeExt, Mnemonic, OpKind, Register
from iced_x86 import RegisterExt as Registers

from policygen.arch.functions import Function
from policygen.arch.summaries import Branching
from policygen.arch.values import UNKNOWN, Incoming, Pointer, StackAddress, Value, mask_of, signed
from policygen.arch.x86_64.dataflow import Dataflow
from policygen.arch.x86_64.flow import Text, is_call
from policygen.arch.x86_64.lift import register_number
from policygen.arch.x86_64.machine import State

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as RegisterName

_HIGH_BYTES = (Register.AH, Register.BH, Register.CH, Register.DH)
_SUBTRACTIONS = (Mnemonic.CMP, Mnemonic.SUB)


class Flags(NamedTuple):
    zero: bool
    below: bool
    negative: bool
    less: bool


_CONDITIONS: dict[int, Callable[[Flags], bool]] = {
    ConditionCode.E: lambda f: f.zero,
    ConditionCode.NE: lambda f: not f.zero,
    ConditionCode.B: lambda f: f.below,
    ConditionCode.AE: lambda f: not f.below,
    ConditionCode.BE: lambda f: f.below or f.zero,
    ConditionCode.A: lambda f: not (f.below or f.zero),
    ConditionCode.S: lambda f: f.negative,
    ConditionCode.NS: lambda f: not f.negative,
    ConditionCode.L: lambda f: f.less,
    ConditionCode.GE: lambda f: not f.less,
    ConditionCode.LE: lambda f: f.less or f.zero,
    ConditionCode.G: lambda f: not (f.less or f.zero),
}


class Comparison(NamedTuple):
    """A conditional jump that follows a comparison of an argument with a constant."""

    tested: Incoming
    subtracts: bool  # True for cmp and sub, False for test and and
    constant: int
    size: int
    condition: int
    taken: int
    otherwise: int

    def destination(self, argument: int) -> int | None:
        mask, size = mask_of(self.size), self.size
        left, right = self.tested.given(argument) & mask, self.constant & mask
        result = signed((left - right) & mask if self.subtracts else left & right, size)
        flags = Flags(
            zero=result == 0,
            below=self.subtracts and left < right,
            negative=result < 0,
            less=signed(left, size) < signed(right, size) if self.subtracts else result < 0,
        )
        return self.taken if _CONDITIONS[self.condition](flags) else self.otherwise


class Switch(NamedTuple):
    """A jump through a table that an argument indexes."""

    tested: Incoming
    targets: tuple[int, ...]

    def destination(self, argument: int) -> int | None:
        index = self.tested.given(argument)
        return self.targets[index] if index < len(self.targets) else None


def _argument_in(value: Value) -> Incoming | None:
    """Returns the argument that the value stands for, if it has no other possibility."""
    possibility = next(iter(value))
    return possibility if len(value) == 1 and isinstance(possibility, Incoming) else None


def _register(state: State, register: "RegisterName") -> Value:
    number = None if register in _HIGH_BYTES else register_number(register)
    return UNKNOWN if number is None else state.registers[number]


def _first_operand(instruction: Instruction, state: State) -> tuple[Value, int]:
    """Returns the value and the size of an operand in a register or in a stack slot."""
    if instruction.op0_kind == OpKind.REGISTER:
        return _register(state, instruction.op0_register), Registers.size(instruction.op0_register)
    size = MemorySizeExt.size(instruction.memory_size)
    base = _register(state, instruction.memory_base)
    frame = next(iter(base))
    if len(base) > 1 or not isinstance(frame, StackAddress) or instruction.memory_index:
        return UNKNOWN, size
    offset = frame.offset + signed(instruction.memory_displacement, 8)
    stored_size, value = state.slot(StackAddress(frame.entry, offset))
    return value if size <= stored_size else UNKNOWN, size


def _comparison(jump: Instruction, test: Instruction, state: State) -> Comparison | None:
    value, size = _first_operand(test, state)
    subtracts = test.mnemonic in _SUBTRACTIONS
    if test.op1_kind not in (OpKind.REGISTER, OpKind.MEMORY):
        constant = test.immediate(1)
    elif not subtracts and test.op0_register == test.op1_register != Register.NONE:
        constant = -1
    else:
        return None
    if not (tested := _argument_in(value)) or jump.condition_code not in _CONDITIONS:
        return None
    return Comparison(
        tested,
        subtracts,
        constant,
        size,
        jump.condition_code,
        jump.near_branch_target,
        jump.next_ip,
    )


class _JumpMatcher:
    def __init__(self, text: Text, starts: frozenset[int], dataflow: Dataflow) -> None:
        self._text, self._flow, self._states = text, dataflow.flow, dataflow.before_tests
        sources = defaultdict(list)
        for address, successors in self._flow.successors.items():
            for successor in successors:
                sources[successor].append(self._flow.instructions.get(address))
        self._sole_predecessor = {
            address: found[0]
            for address, found in sources.items()
            if len(found) == 1 and address not in starts
        }

    def comparison(self, jump: Instruction) -> Comparison | None:
        """Walks back from a conditional jump to the instruction that sets its flags."""
        test = self._sole_predecessor.get(jump.ip)
        while test and test is not jump and not (test.rflags_modified or is_call(test)):
            test = None if test.code == Code.SYSCALL else self._sole_predecessor.get(test.ip)
        if not test or test.mnemonic == Mnemonic.MOVSXD or test.ip not in self._states:
            return None
        return _comparison(jump, test, self._states[test.ip])

    def switch(self, jump: Instruction) -> Switch | None:
        """Matches `movsxd to, [table + index * 4]; add to, table; jmp to`."""
        add = self._sole_predecessor.get(jump.ip)
        load = add and self._sole_predecessor.get(add.ip)
        if not (add and load and load.code == Code.MOVSXD_R64_RM32 and load.ip in self._states):
            return None
        state = self._states[load.ip]
        table, *others = _register(state, load.memory_base)
        tested = _argument_in(_register(state, load.memory_index))
        matches = (
            (add.mnemonic, load.memory_index_scale, load.memory_displacement)
            == (Mnemonic.ADD, 4, 0)
            and load.op0_register == add.op0_register == jump.op0_register != load.memory_base
            and add.op1_register == load.memory_base
            and Registers.is_gpr64(load.memory_index)
        )
        if not (matches and tested and isinstance(table, Pointer)) or others:
            return None
        return Switch(tested, tuple(self._targets(table.target)))

    def _targets(self, table: int | str) -> Iterator[int]:
        """Reads a table for as long as its entries lead to code, since it records no length."""
        elf = self._text.elf
        if isinstance(table, int) and elf.is_read_only(address := table):
            while entry := elf.read(address, 4):
                target = table + int.from_bytes(entry, "little", signed=True)
                if not self._text.is_code(target):
                    return
                yield target
                address += 4


def find_branching(text: Text, function: Function, dataflow: Dataflow) -> Branching | None:
    """Returns None if the function's arguments decide none of its jumps."""
    flow = dataflow.flow
    starts = frozenset(function.entries | flow.hidden_entries)
    matcher = _JumpMatcher(text, starts, dataflow)
    jumps: dict[Incoming, dict[int, Comparison | Switch]] = {}
    for jump in flow.instructions.values():
        decision: Comparison | Switch | None = None
        if jump.is_jcc_short_or_near:
            decision = matcher.comparison(jump)
        elif jump.is_jmp_near_indirect:
            decision = matcher.switch(jump)
        if decision:
            jumps.setdefault(decision.tested.original, {})[jump.ip] = decision
    sites = (i.ip for i in flow.instructions.values() if i.code == Code.SYSCALL)
    effects = frozenset(address for address, _ in dataflow.transfers).union(sites)
    return Branching(starts, flow.successors, effects, jumps) if jumps else None
