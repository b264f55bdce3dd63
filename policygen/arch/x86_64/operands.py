"""Describes what an instruction does with its memory operand."""

from iced_x86 import (
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from policygen.arch.accesses import Operand

INFO = InstructionInfoFactory()
READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
THREAD_SEGMENTS = (Register.FS, Register.GS)
_BIT_TESTS = (Mnemonic.BT, Mnemonic.BTC, Mnemonic.BTR, Mnemonic.BTS)


def _has_plain_address(instruction: Instruction, stores: bool) -> bool:
    """Whether a stub can compute the operand's address from the general registers."""
    registers = {instruction.memory_base, instruction.memory_index} - {Register.NONE, Register.RIP}
    used = INFO.info(instruction).used_registers()
    changed = {RegisterExt.full_register(u.register) for u in used if u.access in WRITES}
    return (
        all(map(RegisterExt.is_gpr64, registers))
        and instruction.segment_prefix not in THREAD_SEGMENTS
        # The stub needs the address again afterwards.
        and not (stores and registers & changed)
        and not (instruction.mnemonic in _BIT_TESTS and instruction.op1_kind == OpKind.REGISTER)
    )


def memory_operand(instruction: Instruction) -> Operand | None:
    kinds = [instruction.op_kind(position) for position in range(instruction.op_count)]
    if OpKind.MEMORY not in kinds:
        return None
    access = INFO.info(instruction).op_access(kinds.index(OpKind.MEMORY))
    if access not in READS and access not in WRITES:
        return None
    size, stores = MemorySizeExt.size(instruction.memory_size), access in WRITES
    # A conditional store counts as a load too. If it didn't happen, it would otherwise be logged as
    # having stored a corrupted value.
    loads = access != OpAccess.WRITE
    return Operand(size, loads, stores, size > 0 and _has_plain_address(instruction, stores))


def fixed_address(instruction: Instruction) -> int | None:
    """Returns the address of the memory operand, if it depends on no register."""
    is_absolute = instruction.memory_base == instruction.memory_index == Register.NONE
    is_plain = instruction.segment_prefix not in THREAD_SEGMENTS
    if instruction.is_ip_rel_memory_operand or (is_absolute and is_plain):
        return instruction.memory_displacement or None
    return None


def uses_spare_segment(instruction: Instruction) -> bool:
    """Whether the instruction uses GS, which no C library needs and the recorder takes over."""
    return instruction.segment_prefix == Register.GS or instruction.mnemonic == Mnemonic.WRGSBASE
