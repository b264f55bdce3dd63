"""Reads function bounds from .eh_frame, and landing pads from exception tables.

LIEF reads neither.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from policygen.elf.file import MAX_FILE_SIZE, PT_GNU_EH_FRAME, ElfFile

_OMIT, _PC_RELATIVE, _ULEB128, _SLEB128, _SIGNED = 0xFF, 0x10, 1, 9, 8
_SIZES = {0: 8, 2: 2, 3: 4, 4: 8}


@dataclass(frozen=True)
class FrameDescription:
    """The range of code that one FDE covers."""

    start: int
    end: int
    exception_table: int = 0
    entry: int = 0  # the address of its FDE


class _Reader:
    """Reads DWARF's encodings. Raises LookupError on bytes that make no sense."""

    def __init__(self, data: bytes, address: int) -> None:
        self.data, self.address, self.position = data, address, 0

    def fixed(self, size: int, signed: bool = False) -> int:
        start, self.position = self.position, self.position + size
        if self.position > len(self.data):
            raise IndexError
        return int.from_bytes(self.data[start : self.position], "little", signed=signed)

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise IndexError

    def pointer(self, encoding: int) -> int:
        origin, form = self.address + self.position, encoding & 0xF
        if form in (_ULEB128, _SLEB128):
            value = self.leb128(signed=form == _SLEB128)
        else:
            value = self.fixed(_SIZES[form & 7], signed=bool(form & _SIGNED))
        return (value + origin) % 2**64 if value and encoding & 0x70 == _PC_RELATIVE else value


def _encodings(reader: _Reader) -> tuple[int, int]:
    """Reads a CIE, and returns how its FDEs encode code addresses and exception tables."""
    version = reader.fixed(1)
    augmentation = bytes(iter(lambda: reader.fixed(1), 0))
    reader.leb128()
    reader.leb128()
    if version == 1:
        reader.fixed(1)
    else:
        reader.leb128()
    code, table = 0, _OMIT
    for letter in augmentation.decode("latin-1"):
        if letter == "z":
            reader.leb128()
        elif letter == "P":
            reader.pointer(reader.fixed(1))
        elif letter == "R":
            code = reader.fixed(1)
        elif letter == "L":
            table = reader.fixed(1)
    return code, table


def _locate(elf: ElfFile) -> _Reader:
    if section := elf.section(".eh_frame"):
        return _Reader(elf.read(section.addr, section.size), section.addr)
    if segment := elf.segment(PT_GNU_EH_FRAME):
        index = _Reader(elf.read(segment.vaddr, 12), segment.vaddr)
        index.position = 4
        address = index.pointer(index.data[1])
        return _Reader(elf.read(address, MAX_FILE_SIZE), address)
    return _Reader(b"", 0)


def eh_frame(elf: ElfFile) -> tuple[bytes, int]:
    """Returns the bytes of .eh_frame, up to its terminator, and their address."""
    try:
        reader, end = _locate(elf), 0
    except LookupError:
        return b"", 0
    while length := int.from_bytes(reader.data[end : end + 4], "little"):
        end += 4 + length
    return reader.data[:end], reader.address


def read_frames(elf: ElfFile) -> Iterator[FrameDescription]:
    return frames_in(*eh_frame(elf))


def frames_in(content: bytes, loaded_at: int) -> Iterator[FrameDescription]:
    """Yields the FDEs, and stops at the first damaged one.

    That is safe, since code without an FDE is still found through its callers.
    """
    cies: dict[int, tuple[int, int]] = {}
    reader = _Reader(content, loaded_at)
    try:
        while length := reader.fixed(4):
            start = reader.position
            if back := reader.fixed(4):
                code, table = cies[start - back + 4]
                address, size = reader.pointer(code), reader.pointer(code & 0xF)
                has_table = table != _OMIT and reader.leb128()
                own_table = reader.pointer(table) if has_table else 0
                yield FrameDescription(address, address + size, own_table, loaded_at + start - 4)
            else:
                cies[start] = _encodings(reader)
            reader.position = start + length
    except LookupError:
        return


def has_distant_pads(elf: ElfFile, table: int) -> bool:
    """Whether the table's landing pads are relative to a base other than the function's start."""
    return elf.read(table, 1) != bytes([_OMIT])


def landing_pads(elf: ElfFile, function: int, table: int) -> Iterator[int]:
    """Yields the addresses at which the unwinder may resume the function."""
    reader = _Reader(elf.read(table, 1 << 18), table)
    try:
        encoding = reader.fixed(1)
        base = function if encoding == _OMIT else reader.pointer(encoding)
        if reader.fixed(1) != _OMIT:
            reader.leb128()
        encoding = reader.fixed(1)
        end = reader.leb128() + reader.position
        while reader.position < end:
            _start, _size, pad = (reader.pointer(encoding) for _ in range(3))
            reader.leb128()
            if pad:
                yield base + pad
    except LookupError:
        return
