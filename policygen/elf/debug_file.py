"""Where a distribution puts what `strip` took out of a file."""

from pathlib import Path

from policygen.elf.file import ElfFile

DEBUG_FILES = Path("/usr/lib/debug/.build-id")
_NOTE_HEADER_SIZE = 16


def debug_file_of(elf: ElfFile) -> Path | None:
    note = elf.section(".note.gnu.build-id")
    build = elf.read(note.addr, note.size)[_NOTE_HEADER_SIZE:].hex() if note else ""
    path = DEBUG_FILES / build[:2] / f"{build[2:]}.debug"
    return path if build and path.is_file() else None
