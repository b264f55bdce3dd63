"""Finds a program's code pages, and the instructions that identify it in a reference log."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from policygen.arch.interface import ISA
from policygen.elf.extents import merged, pages_of
from policygen.elf.file import PAGE_SIZE, SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS, ElfFile, read_elf
from policygen.errors import AscError
from rewriter.hardened import is_hardened

_ENTRY_INSTRUCTIONS = 12


@dataclass(frozen=True)
class Code:
    """A program's code pages, by their addresses in the ELF file.

    A mixed page also holds data, so it is never encrypted and never faults. The first instructions
    from the entry point reveal the load address in a reference log.
    """

    path: Path
    is_fixed: bool
    evictable: tuple[range, ...]
    entry_instructions: tuple[range, ...]
    mixed_pages: int = 0

    @property
    def page_count(self) -> int:
        return sum(map(len, self.evictable)) // PAGE_SIZE + self.mixed_pages


def _data(elf: ElfFile) -> Iterator[range]:
    for section in elf.sections:
        if section.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC and section.type != SHT_NOBITS:
            yield range(section.addr, section.addr + section.size)
    if elf.loads[0].offset == 0:
        # The first segment also maps the ELF headers.
        yield range(elf.loads[0].vaddr, elf.loads[0].vaddr + 1)


def read_code(path: Path) -> Code:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened", "run valgrind on the original, and name that")
    if not (entry_instructions := tuple(islice(ISA.path_from_entry(elf), _ENTRY_INSTRUCTIONS))):
        raise AscError(f"{path} has no code at its entry point", "name a program, not a library")
    code = pages_of(elf.code_ranges)
    mixed = code & pages_of(_data(elf))
    evictable = merged(range(page, page + PAGE_SIZE) for page in code - mixed)
    return Code(path, elf.is_fixed, tuple(evictable), entry_instructions, len(mixed))
