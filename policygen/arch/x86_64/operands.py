"""What an instruction does with the memory that it names."""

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
    # A store that may not happen would otherwise pass off a corrupted value as its own.
    loads = access != OpAccess.WRITE
    return Operand(size, loads, stores, size > 0 and _has_plain_address(instruction, stores))


def fixed_address(instruction: Instruction) -> int | None:
    """That of its memory operand, if no register goes into it."""
    is_absolute = instruction.memory_base == instruction.memory_index == Register.NONE
    is_plain = instruction.segment_prefix not in THREAD_SEGMENTS
    if instruction.is_ip_rel_memory_operand or (is_absolute and is_plain):
        return instruction.memory_displacement or None
    return None


def uses_spare_segment(instruction: Instruction) -> bool:
    """The one that no C library needs, and behind which the recorder hides."""
    return instruction.segment_prefix == Register.GS or instruction.mnemonic == Mnemonic.WRGSBASE
