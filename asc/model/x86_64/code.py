"""A program's code pages, and the instructions by which it is recognised in a trace."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import capstone

from policygen.elf.file import PAGE_SIZE, SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS, ElfFile, read_elf
from policygen.errors import AscError
from rewriter.hardened import is_hardened

_OPENING_LENGTH = 12
_LONGEST_INSTRUCTION = 15
_BRANCHES = (capstone.CS_GRP_JUMP, capstone.CS_GRP_CALL, capstone.CS_GRP_RET, capstone.CS_GRP_INT)


@dataclass(frozen=True)
class Code:
    """By the addresses in the file. A page that holds data too stays plain, and never faults."""

    path: Path
    is_fixed: bool
    evictable: tuple[range, ...]
    opening: tuple[range, ...]
    mixed_pages: int = 0

    @property
    def page_count(self) -> int:
        return sum(map(len, self.evictable)) // PAGE_SIZE + self.mixed_pages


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


def _data(elf: ElfFile) -> Iterator[range]:
    for section in elf.sections:
        if section.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC and section.type != SHT_NOBITS:
            yield range(section.addr, section.addr + section.size)
    if elf.loads[0].offset == 0:
        # The file's own headers.
        yield range(elf.loads[0].vaddr, elf.loads[0].vaddr + 1)


def _pages(spans: Iterable[range]) -> set[int]:
    return {
        page
        for span in filter(None, spans)
        for page in range(span.start // PAGE_SIZE, span[-1] // PAGE_SIZE + 1)
    }


def _runs(pages: set[int]) -> Iterator[range]:
    firsts = sorted(page for page in pages if page - 1 not in pages)
    lasts = sorted(page for page in pages if page + 1 not in pages)
    for first, last in zip(firsts, lasts, strict=True):
        yield range(first * PAGE_SIZE, (last + 1) * PAGE_SIZE)


def read_code(path: Path) -> Code:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened", "trace the original program, and name that")
    if not (opening := _opening(elf)):
        raise AscError(f"{path} has no code at its entry point", "name a program, not a library")
    code = _pages(elf.code_ranges)
    mixed = code & _pages(_data(elf))
    return Code(path, elf.is_fixed, tuple(_runs(code - mixed)), opening, len(mixed))
