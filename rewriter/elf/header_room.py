"""Finds room for one more program header, in the way that changes the least."""

from collections.abc import Callable, Iterator
from ctypes import sizeof
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from policygen.elf.file import (
    PF_R,
    PF_X,
    PT_GNU_PROPERTY,
    PT_NOTE,
    PT_NULL,
    PT_PHDR,
    SHF_ALLOC,
    SHT_PROGBITS,
    ElfFile,
    Segment,
)
from rewriter.elf.displacement import Displacement, displacement


@dataclass(frozen=True)
class HeaderRoom:
    """One way to make room for the new program header."""

    segments: tuple[Segment, ...]  # the original's headers, less any that was dropped or merged
    displaced: Displacement = field(default_factory=Displacement)
    moves_table: bool = False  # the whole table moves into the new segment


def _without(elf: ElfFile, spare: Segment) -> HeaderRoom:
    return HeaderRoom(tuple(segment for segment in elf.segments if segment is not spare))


def _joined(elf: ElfFile, first: Segment, second: Segment) -> HeaderRoom:
    both = Segment.from_buffer_copy(first)
    both.flags, both.align = second.flags, min(first.align, second.align)
    both.filesz = second.vaddr + second.filesz - first.vaddr
    both.memsz = second.vaddr + second.memsz - first.vaddr
    return HeaderRoom(tuple(both if s is first else s for s in elf.segments if s is not second))


def _drop_redundant_header(elf: ElfFile) -> HeaderRoom | None:
    """Reuses a PT_NULL header, or a PT_GNU_PROPERTY header that a PT_NOTE duplicates.

    Some linkers never write PT_GNU_PROPERTY, so glibc also looks for that note in PT_NOTE.
    """
    notes = {(s.vaddr, s.filesz) for s in elf.segments if s.type == PT_NOTE}
    duplicates = (
        s for s in elf.segments if s.type == PT_GNU_PROPERTY and (s.vaddr, s.filesz) in notes
    )
    spare = elf.segment(PT_NULL) or next(duplicates, None)
    return _without(elf, spare) if spare else None


def _grow_table(elf: ElfFile) -> HeaderRoom | None:
    """Extends the table in place, and moves the sections that follow it."""
    plan = displacement(elf, sizeof(Segment))
    if plan and plan.evicted:
        # The segment for the evicted sections needs a header too.
        plan = displacement(elf, 2 * sizeof(Segment))
    return HeaderRoom(elf.segments, plan) if plan else None


def _join_notes(elf: ElfFile) -> HeaderRoom | None:
    """Merges two adjacent PT_NOTE segments.

    A property note is aligned to eight bytes, but reads the same with an alignment of four.
    """
    for first, second in pairwise(s for s in elf.segments if s.type == PT_NOTE):
        is_property = (found := elf.section(".note.gnu.property")) and (
            (found.addr, found.size) == (first.vaddr, first.filesz)
        )
        # ld.so would skip properties that are aligned to four, so only static programs qualify.
        can_be_joined = first.align == second.align or (is_property and not elf.interpreter)
        if can_be_joined and first.vaddr + first.filesz == second.vaddr:
            return _joined(elf, first, second)
    return None


def _drop_table_header(elf: ElfFile) -> HeaderRoom | None:
    """Drops PT_PHDR from a non-PIE program, which doesn't need it to find its load address."""
    spare = elf.segment(PT_PHDR) if elf.is_fixed else None
    return _without(elf, spare) if spare else None


def _join_tables_and_code(elf: ElfFile) -> HeaderRoom | None:
    """Merges the loader's tables into the code segment, as linkers did before -z separate-code."""
    if len(elf.loads) < 2 or not elf.sections:
        return None
    tables, code = elf.loads[:2]
    contents = [s for s in elf.sections if s.flags & SHF_ALLOC and s.addr < code.vaddr]
    can_be_joined = (
        (tables.flags, code.flags) == (PF_R, PF_R | PF_X)
        and tables.vaddr - tables.offset == code.vaddr - code.offset
        and all(s.type != SHT_PROGBITS or s is elf.section(".interp") for s in contents)
    )
    return _joined(elf, tables, code) if can_be_joined else None


_STRATEGIES: tuple[Callable[[ElfFile], HeaderRoom | None], ...] = (
    _drop_redundant_header,
    _grow_table,
    _join_notes,
    _drop_table_header,
    _join_tables_and_code,
)


# One install asks several times, and the answer may take a pass over all the code.
@lru_cache(maxsize=1)
def find_room(elf: ElfFile) -> HeaderRoom:
    """Returns the first strategy that works. The last resort moves the whole table."""
    rooms: Iterator[HeaderRoom | None] = (strategy(elf) for strategy in _STRATEGIES)
    return next(filter(None, rooms), HeaderRoom(elf.segments, moves_table=True))
