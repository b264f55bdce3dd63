"""A program's code pages, and the instructions by which it is recognised in a trace."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from policygen.arch.interface import ISA
from policygen.elf.extents import merged, pages_of
from policygen.elf.file import PAGE_SIZE, SHF_ALLOC, SHF_EXECINSTR, SHT_NOBITS, ElfFile, read_elf
from policygen.errors import AscError
from rewriter.hardened import is_hardened

_OPENING_LENGTH = 12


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


def _data(elf: ElfFile) -> Iterator[range]:
    for section in elf.sections:
        if section.flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC and section.type != SHT_NOBITS:
            yield range(section.addr, section.addr + section.size)
    if elf.loads[0].offset == 0:
        # The file's own headers.
        yield range(elf.loads[0].vaddr, elf.loads[0].vaddr + 1)


def read_code(path: Path) -> Code:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened", "trace the original program, and name that")
    if not (opening := tuple(islice(ISA.path_from_entry(elf), _OPENING_LENGTH))):
        raise AscError(f"{path} has no code at its entry point", "name a program, not a library")
    code = pages_of(elf.code_ranges)
    mixed = code & pages_of(_data(elf))
    evictable = merged(range(page, page + PAGE_SIZE) for page in code - mixed)
    return Code(path, elf.is_fixed, tuple(evictable), opening, len(mixed))
