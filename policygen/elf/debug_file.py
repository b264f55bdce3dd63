"""Finds the separate debug file that holds what `strip` took out of a file."""

import os
import zlib
from pathlib import Path

from policygen.elf.file import ElfFile

DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_NOTE_HEADER_SIZE = 16


def _linked(elf: ElfFile) -> Path | None:
    """Returns the debug file that .gnu_debuglink names, if it is beside the file and matches."""
    link = elf.section(".gnu_debuglink")
    content = elf.data[link.offset : link.offset + link.size] if link else b""
    path = elf.path.resolve().parent / os.fsdecode(content.partition(b"\0")[0]).rpartition("/")[2]
    is_there = os.path.isfile(path) and os.access(path, os.R_OK)
    checksum = int.from_bytes(content[-4:], "little")
    return path if is_there and zlib.crc32(path.read_bytes()) == checksum else None


def debug_file_of(elf: ElfFile) -> Path | None:
    """Looks for the debug file by build ID, and then by .gnu_debuglink."""
    note = elf.section(".note.gnu.build-id")
    build = elf.read(note.addr, note.size)[_NOTE_HEADER_SIZE:].hex() if note else ""
    path = DEBUG_FILES / build[:2] / f"{build[2:]}.debug"
    return path if build and path.is_file() else _linked(elf)
