"""Lifts an instruction to its effect on general registers and memory, using Ghidra's P-code."""

from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import pypcode
from iced_x86 import Decoder, Instruction, InstructionInfoFactory, OpAccess, Register, RegisterExt
from pypcode import OpCode

from policygen.arch.x86_64.operands import WRITES

if TYPE_CHECKING:
    from iced_x86._iced_x86_py import Register as RegisterName

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
_NAMES = ("RAX", "RCX", "RDX", "RBX", "RSP", "RBP", "RSI", "RDI", *(f"R{n}" for n in range(8, 16)))

# Where an operand lives. ELSEWHERE is memory, or a register that the analysis doesn't track.
CONSTANT, REGISTER, TEMPORARY, FLAG, ELSEWHERE = range(5)

_BRANCHES = (OpCode.BRANCH, OpCode.CBRANCH, OpCode.BRANCHIND, OpCode.CALL, OpCode.CALLOTHER)
_ORIGIN = 0x1000  # the address at which every instruction is translated


class Operand(NamedTuple):
    space: int
    key: int  # the constant, the register's number, or the temporary's offset
    size: int


class Operation(NamedTuple):
    """One P-code operation. A store has no output."""

    opcode: OpCode
    output: Operand | None
    inputs: tuple[Operand, ...]
    conditional: bool


class Opaque(NamedTuple):
    """An instruction of which only the registers are known, and whether it stores to memory."""

    reads: frozenset[int]
    writes: frozenset[int]
    stores: bool


@cache
def _context() -> pypcode.Context:
    return pypcode.Context("x86:LE:64:default")


@cache
def _registers() -> dict[int, int]:
    """Maps P-code's register offsets to numbers. AH and its like are left to the decoder."""
    named = _context().registers
    return {named[name].offset: number for number, name in enumerate(_NAMES)}


@cache
def _flags() -> frozenset[int]:
    return frozenset(_context().registers[f].offset for f in ("CF", "PF", "AF", "ZF", "SF", "OF"))


def register_number(register: "RegisterName") -> int | None:
    """Returns the number of the general register that `register` is a part of, if any."""
    if not RegisterExt.is_gpr(register):
        return None
    return int(RegisterExt.full_register(register) - Register.RAX)


def _operand(varnode: pypcode.Varnode) -> Operand:
    space, offset = varnode.space.name, varnode.offset
    if space == "const":
        return Operand(CONSTANT, offset, varnode.size)
    if space == "unique":
        return Operand(TEMPORARY, offset, varnode.size)
    if space == "register" and offset in _registers():
        return Operand(REGISTER, _registers()[offset], varnode.size)
    if space == "register" and offset in _flags():
        return Operand(FLAG, offset, varnode.size)
    return Operand(ELSEWHERE, offset if space == "register" else -1, varnode.size)


def _footprint(instruction: Instruction) -> Opaque:
    info = InstructionInfoFactory().info(instruction)
    reads, writes = set(), set()
    for used in info.used_registers():
        if (number := register_number(used.register)) is not None:
            if used.access != OpAccess.WRITE:
                reads.add(number)
            if used.access in WRITES:
                writes.add(number)
    stores = any(memory.access in WRITES for memory in info.used_memory())
    return Opaque(frozenset(reads), frozenset(writes), stores)


def _translate(code: bytes) -> list[Operation] | None:
    """Returns the instruction's operations, without those that only compute flags.

    Returns None if the P-code branches, other than to skip the rest of the instruction.
    """
    try:
        ops = _context().translate(code, _ORIGIN, max_instructions=1).ops[1:]
    except (pypcode.BadDataError, pypcode.UnimplError, pypcode.LowlevelError):
        return None
    operations, conditional = [], False
    for op in ops:
        opcode, output = op.opcode, op.output
        if opcode == OpCode.CBRANCH and op.inputs[0].offset == _ORIGIN + len(code):
            conditional = True
        elif opcode in _BRANCHES:
            return None
        elif not (output and output.offset in _flags() and output.space.name == "register"):
            operations.append((op, _operand(output) if output else None, conditional))

    needed: set[int] = set()
    kept = []
    for op, target, is_conditional in reversed(operations):
        if target and target.space == TEMPORARY and target.key not in needed:
            continue
        # The first input of a load or a store only names the address space.
        first = 1 if op.opcode in (OpCode.LOAD, OpCode.STORE) else 0
        inputs = tuple(map(_operand, op.inputs[first:]))
        needed.update(i.key for i in inputs if i.space == TEMPORARY)
        kept.append(Operation(op.opcode, target, inputs, is_conditional))
    return kept[::-1]


@cache
def lift(code: bytes) -> tuple[Operation, ...] | Opaque:
    """Returns the P-code if the decoder agrees on what it writes, and otherwise an `Opaque`."""
    instruction = Decoder(64, code).decode()
    footprint = _footprint(instruction)
    if not footprint.writes and not footprint.stores and not footprint.reads:
        return ()
    operations = _translate(code)
    if operations is None:
        return footprint
    outputs = [operation.output for operation in operations]
    writes = {output.key for output in outputs if output and output.space == REGISTER}
    stores = any(not output or (output.space, output.key) == (ELSEWHERE, -1) for output in outputs)
    agrees = writes == footprint.writes and stores == footprint.stores
    return tuple(operations) if agrees else footprint
