"""The digest of a file's loadable content. monitor/base/elf_file.c computes the same."""

import hashlib
import struct
from ctypes import sizeof

from policygen.elf.file import ElfFile, FileHeader, Segment


def content_digest(elf: ElfFile, table_size: int = 0) -> bytes:
    """Hashes the loadable segments, except for the last `table_size` bytes.

    File offsets and the section table don't count, because `strip` changes them.
    """
    data = bytearray(elf.data)
    header = FileHeader.from_buffer(data)
    header.shoff = header.shentsize = header.shnum = header.shstrndx = 0
    for index in range(header.phnum):
        Segment.from_buffer(data, header.phoff + index * sizeof(Segment)).offset = 0

    digest = hashlib.blake2b(digest_size=32)
    for load in elf.loads:
        size = load.filesz - (table_size if load is elf.loads[-1] else 0)
        digest.update(struct.pack("<3Q", load.vaddr, load.flags, size))
        digest.update(memoryview(data)[load.offset : load.offset + size])
    return digest.digest()
