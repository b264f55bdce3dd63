"""Finds the store that a file belongs to.

This module reads only headers, since a package upgrade brings many files to look at.
"""

import contextlib
import os
from ctypes import sizeof
from pathlib import Path

from policygen.elf.file import MAX_SEGMENTS, PT_LOAD, FileHeader, Segment
from rewriter.format import PREAMBLE_MAGIC, Preamble


def _preamble_of(path: Path) -> Preamble | None:
    """Returns the file's preamble, or None if it is not a hardened program."""
    if not path.is_file():
        return None
    with path.open("rb") as stream, contextlib.suppress(ValueError, IndexError, OverflowError):
        header = FileHeader.from_buffer_copy(stream.read(sizeof(FileHeader)))
        if bytes(header.ident[:5]) != b"\x7fELF\x02" or header.phnum > MAX_SEGMENTS + 1:
            return None
        table = os.pread(stream.fileno(), header.phnum * sizeof(Segment), header.phoff)
        segments = (Segment * header.phnum).from_buffer_copy(table)
        last = [segment for segment in segments if segment.type == PT_LOAD][-1]
        preamble = Preamble.from_buffer_copy(
            os.pread(stream.fileno(), sizeof(Preamble), last.offset)
        )
        if preamble.magic == PREAMBLE_MAGIC:
            return preamble
    return None


def store_named_by(path: Path) -> Path | None:
    preamble = _preamble_of(path)
    return Path(os.fsdecode(preamble.store)) if preamble else None


def is_encrypted(path: Path) -> bool:
    try:
        return bool((preamble := _preamble_of(path)) and not preamble.undo_offset)
    except OSError:
        return False


def belongs_to(path: Path, store: Path) -> bool:
    try:
        return store_named_by(path) == store
    except OSError:
        return False
