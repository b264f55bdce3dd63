"""Finds source lines in a file's own DWARF data, or in its debug file."""

import contextlib
import io
import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from elftools.elf.elffile import ELFFile

from policygen.elf.debug_file import debug_file_of
from policygen.elf.file import ElfFile


def read_dwarf(elf: ElfFile) -> Any:
    """Returns pyelftools' DWARFInfo for the file, or None if there is none."""
    separate = None if elf.section(".debug_line") else debug_file_of(elf)
    parsed = ELFFile(io.BytesIO(separate.read_bytes() if separate else elf.data))
    has_any = parsed.has_dwarf_info(strict=True)
    return parsed.get_dwarf_info(False, follow_links=False) if has_any else None


def _lines_of(program: Any, wanted: list[int]) -> Iterator[tuple[int, str]]:
    rows = [entry.state for entry in program.get_entries() if entry.state]
    for row, following in pairwise(rows):
        inside = wanted[bisect_left(wanted, row.address) : bisect_left(wanted, following.address)]
        for address in inside if not row.end_sequence else ():
            # Files count from one before DWARF 5.
            index = row.file - 1 if program["version"] < 5 else row.file
            name = program["file_entry"][index].name
            yield address, f"{os.fsdecode(name)}:{row.line}"


def source_lines(elf: ElfFile, addresses: Iterable[int]) -> dict[int, str]:
    """Returns "file:line" for each of the addresses that the debug data covers."""
    wanted, found = sorted(addresses), dict[int, str]()
    # A line is only a hint, and pyelftools raises all kinds of exception on damaged data.
    with contextlib.suppress(Exception):
        if dwarf := read_dwarf(elf):
            index = dwarf.get_aranges()
            offsets = {index.cu_offset_at_addr(address) for address in wanted} if index else {None}
            for unit in dwarf.iter_CUs():
                if None in offsets or unit.cu_offset in offsets:
                    program = dwarf.line_program_for_CU(unit)
                    found |= _lines_of(program, wanted) if program else ()
    return found
