"""Adds entries to .eh_frame_hdr, the index in which an unwinder looks up an address."""

import struct
from collections.abc import Iterable

from policygen.elf.file import PT_GNU_EH_FRAME, ElfFile

PC_RELATIVE_32 = 0x1B
# These are the version, and the only encodings with which unwinders search an index.
_INDEX_FORM = bytes([1, PC_RELATIVE_32, 0x03, 0x3B])
_INDEX_HEADER_SIZE = 12


def merged_index(elf: ElfFile, address: int, added: Iterable[tuple[int, int]]) -> bytes | None:
    """Returns the file's .eh_frame_hdr, rebuilt for `address` and with the `added` entries.

    Each entry pairs a code address with the address of its FDE. The result is None if the file has
    no searchable index.
    """
    old = elf.segment(PT_GNU_EH_FRAME)
    content = elf.read(old.vaddr, old.filesz) if old else b""
    if not old or len(content) < _INDEX_HEADER_SIZE or not content.startswith(_INDEX_FORM):
        return None
    frames, count = struct.unpack_from("<iI", content, len(_INDEX_FORM))
    table = content[_INDEX_HEADER_SIZE:][: 8 * count]
    pairs = [(old.vaddr + a, old.vaddr + b) for a, b in struct.iter_unpack("<ii", table)]
    rows = [struct.pack("<ii", a - address, b - address) for a, b in sorted([*pairs, *added])]
    return (
        _INDEX_FORM + struct.pack("<iI", frames + old.vaddr - address, len(rows)) + b"".join(rows)
    )
