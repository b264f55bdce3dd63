"""Finds the accesses that the macros of runtime/include/asc_trace.h have marked."""

from collections.abc import Iterator

from iced_x86 import Instruction

from policygen.arch.x86_64.listing import Listing
from policygen.elf.file import ElfFile
from policygen.errors import AscError

_MARK, _VERSION = b"\x0f\x1f\x80asc", 1


def may_have_marks(elf: ElfFile) -> bool:
    return _MARK in elf.data


def marked_instructions(listing: Listing) -> Iterator[Instruction]:
    """Yields each marked load or store, and each no-op whose operand is a range to forget."""
    elf = listing.text.elf
    for mark in map(listing.instruction_at, elf.addresses_of(_MARK)):
        if mark is None:
            continue
        if mark.memory_displacement >> 24 != _VERSION:
            raise AscError(f"{elf.path} was built with a newer asc_trace.h", "upgrade asc")
        yield listing.text.instruction_at(mark.next_ip)
