"""Reads the notes in a section of an ELF file."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from policygen.elf.file import ElfFile, Section, align

_HEADER = struct.Struct("<III")


class Note(NamedTuple):
    owner: bytes
    address: int  # of its content
    content: bytes


def read_notes(elf: ElfFile, section: Section) -> Iterator[Note]:
    data, position = elf.read(section.addr, section.size), 0
    boundary = 8 if section.addralign == 8 else 4
    while position + _HEADER.size <= len(data):
        owner_size, size, _ = _HEADER.unpack_from(data, position)
        owner = position + _HEADER.size
        start = align(owner + owner_size, boundary)
        name = data[owner : owner + owner_size].rstrip(b"\0")
        yield Note(name, section.addr + start, data[start : start + size])
        position = align(start + size, boundary)
