"""Recognises a packed file by its shape: a little code, and the real program as compressed bytes.

That program's call sites exist only at run time, so no policy could allow them.
"""

from collections.abc import Iterable

from policygen.elf.file import PF_W, PF_X, ElfFile
from policygen.errors import AscError

_BLOCK_SIZE = 512
# A block of machine code has up to about 150 different bytes, and one of random bytes about 220.
_MIN_DIFFERENT_BYTES = 170
_MIN_PAYLOAD_SIZE = 2 * _BLOCK_SIZE


def packed_error(elf: ElfFile) -> AscError:
    return AscError(
        f"{elf.path} is packed: its real code is compressed or encrypted, so asc can't analyse it",
        "unpack it with the tool that packed it (for UPX, `upx -d`), or get a build that is not "
        "packed",
    )


def payload_size(elf: ElfFile, extents: Iterable[range]) -> int:
    """Returns how many of these bytes look random, or 0 if they are too few for a program."""
    starts = ((at, extent.stop) for extent in extents for at in extent[::_BLOCK_SIZE])
    blocks = (elf.read(at, min(_BLOCK_SIZE, stop - at)) for at, stop in starts)
    size = sum(len(block) for block in blocks if len(set(block)) >= _MIN_DIFFERENT_BYTES)
    return size if size >= _MIN_PAYLOAD_SIZE else 0


def refuse_packed(elf: ElfFile) -> None:
    """Raises an error if the file's code is largely a payload, which would decode as nonsense."""
    unpacks_in_place = any(s.flags & PF_W and s.flags & PF_X for s in elf.loads)
    # A packer writes its own headers, with no sections, and keeps the program's addresses free.
    reserved = 0 if elf.sections else sum(s.memsz - s.filesz for s in elf.loads)
    if unpacks_in_place or reserved:
        payload, code = payload_size(elf, elf.code_ranges), sum(map(len, elf.code_ranges))
        if 4 * payload > code and (unpacks_in_place or reserved >= payload):
            raise packed_error(elf)
