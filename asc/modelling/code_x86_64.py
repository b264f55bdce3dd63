"""A program's code pages, and the instructions by which it is recognised in a trace."""

from dataclasses import dataclass
from pathlib import Path

import capstone

from policygen.elf.file import PAGE_SIZE, PF_X, ElfFile, read_elf
from policygen.errors import AscError
from rewriter.hardened import is_hardened

_OPENING_LENGTH = 12
_LONGEST_INSTRUCTION = 15
_BRANCHES = (capstone.CS_GRP_JUMP, capstone.CS_GRP_CALL, capstone.CS_GRP_RET, capstone.CS_GRP_INT)


@dataclass(frozen=True)
class Code:
    """By the addresses in the file. Each segment is rounded out to whole pages."""

    path: Path
    is_fixed: bool
    segments: tuple[range, ...]
    opening: tuple[range, ...]

    @property
    def page_count(self) -> int:
        return sum(len(segment) for segment in self.segments) // PAGE_SIZE


def _opening(elf: ElfFile) -> tuple[range, ...]:
    """From the entry point, for as long as every run must take the same way."""
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail = True
    address = elf.header.entry
    found: list[range] = []
    while len(found) < _OPENING_LENGTH and any(address in code for code in elf.code_ranges):
        decoded = decoder.disasm(elf.read(address, _LONGEST_INSTRUCTION), address, 1)
        if not (instruction := next(decoded, None)):
            break
        found.append(range(address, address + instruction.size))
        address += instruction.size
        is_unconditional = instruction.mnemonic in ("jmp", "call")
        if is_unconditional and instruction.operands[0].type == capstone.CS_OP_IMM:
            address = instruction.operands[0].imm
        elif any(map(instruction.group, _BRANCHES)) or instruction.mnemonic.startswith("rep"):
            break
    return tuple(found)


def read_code(path: Path) -> Code:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened", "trace the original program, and name that")
    if not (opening := _opening(elf)):
        raise AscError(f"{path} has no code at its entry point", "name a program, not a library")
    segments = (
        range(s.vaddr // PAGE_SIZE * PAGE_SIZE, -(-(s.vaddr + s.filesz) // PAGE_SIZE) * PAGE_SIZE)
        for s in elf.loads
        if s.flags & PF_X and s.filesz
    )
    return Code(path, elf.is_fixed, tuple(segments), opening)
