"""Finds a function's system call sites, with the numbers that the function itself gives them."""

from iced_x86 import Code, Instruction, OpKind, Register

from policygen.arch.functions import Function, Site
from policygen.arch.values import Value, constants
from policygen.arch.x86_64.dataflow import NUMBER_REGISTER, Dataflow
from policygen.arch.x86_64.flow import Flow, Text
from policygen.arch.x86_64.lift import RAX, RDI, RDX, RSI, register_number
from policygen.syscalls.table import NUMBERS

# Each libc keeps a pending set*id call in a structure. These are the offsets of the fields that it
# loads into each register.
_GLIBC_SETID = {RAX: 0, RDI: 8, RSI: 16, RDX: 24}
_MUSL_SETID = {RDI: 0, RSI: 4, RDX: 8, RAX: 12}
_LOADS = (Code.MOV_R32_RM32, Code.MOV_R64_RM64, Code.MOVSXD_R64_RM32)
_GLIBC_SETID_SIGNAL = 33


def _sorted(value: Value) -> tuple[int, ...] | None:
    numbers = constants(value)
    return None if numbers is None else tuple(sorted(numbers))


def _fields_loaded(flow: Flow, site: int) -> dict[int | None, int]:
    """Returns the registers that are loaded just before the site, with their fields' offsets."""
    before = sorted(address for address in flow.instructions if site - 40 <= address < site)
    loads = [
        instruction
        for instruction in map(flow.instructions.__getitem__, before)
        if instruction.code in _LOADS
        and instruction.op1_kind == OpKind.MEMORY
        and instruction.memory_base not in (Register.RIP, Register.RSP)
    ][-4:]
    return {register_number(i.op0_register): i.memory_displacement for i in loads}


def _names_setid_signal(instruction: Instruction) -> bool:
    return (
        instruction.code in (Code.MOV_R32_IMM32, Code.CMP_RM32_IMM8)
        and instruction.immediate(1) == _GLIBC_SETID_SIGNAL
    )


def _repeats_setid(flow: Flow, site: int, siblings: set[int]) -> bool:
    """Whether this is the site at which libc makes each thread repeat a set*id call.

    POSIX wants setuid to apply to all threads. `siblings` holds the numbers of the function's other
    sites.
    """
    fields = _fields_loaded(flow, site)
    if fields == _GLIBC_SETID:
        return any(map(_names_setid_signal, flow.instructions.values()))
    # musl kills the process if one thread fails where another has succeeded.
    return fields == _MUSL_SETID and siblings >= {NUMBERS["getpid"], NUMBERS["kill"]}


def find_sites(text: Text, function: Function, flow: Flow) -> tuple[Site, ...]:
    dataflow = Dataflow(text, function, flow)
    if any(None in state.registers[NUMBER_REGISTER] for state in dataflow.sites.values()):
        dataflow.follow_stack()
    numbers = {a: _sorted(state.registers[NUMBER_REGISTER]) for a, state in dataflow.sites.items()}
    siblings = {number for known in numbers.values() for number in known or ()}
    return tuple(
        Site(
            address,
            numbers[address],
            repeats_setid=numbers[address] is None and _repeats_setid(flow, address, siblings),
        )
        for address in sorted(dataflow.sites)
    )
