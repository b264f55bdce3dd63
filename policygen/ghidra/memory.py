"""Reads those bytes of a file that are the same in every process, at every moment."""

from ctypes import sizeof

from policygen.elf.dependencies import marked_plt
from policygen.elf.dynamic import Dependencies
from policygen.elf.file import PF_W, ElfFile, FileHeader, Segment


class ConstantMemory:
    def __init__(self, elf: ElfFile, dependencies: Dependencies) -> None:
        self._elf = elf
        self.is_fixed = elf.is_fixed
        loads = () if dependencies.relocates_code else elf.loads
        self._loads = [load for load in loads if not load.flags & PF_W]
        self._plt = marked_plt(elf)
        # asc and strip both rewrite the headers.
        table = elf.header.phoff
        self._headers = (
            (0, sizeof(FileHeader)),
            (table, table + elf.header.phnum * sizeof(Segment)),
        )

    def read(self, address: int, size: int) -> bytes | None:
        """Returns the bytes at an address, or None if they could differ at run time."""
        if self._plt and self._plt.start - size < address < self._plt.stop:
            return None
        for load in self._loads:
            if load.vaddr <= address <= load.vaddr + load.filesz - size:
                offset = address - load.vaddr + load.offset
                if not any(start - size < offset < end for start, end in self._headers):
                    return self._elf.read(address, size)
        return None
