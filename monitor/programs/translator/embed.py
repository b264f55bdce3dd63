"""Turns a shared library into assembly for a static link. Distributions have no static Zydis."""

import sys
from collections.abc import Iterator
from pathlib import Path

from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile
from elftools.elf.relocation import RelocationTable, RelrRelocationTable
from elftools.elf.sections import SymbolTableSection

_WORD = 8


def _memory_image(elf: ELFFile) -> bytes:
    image = bytearray()
    for segment in elf.iter_segments("PT_LOAD"):
        image += bytes(segment["p_vaddr"] - len(image))
        image += segment.data().ljust(segment["p_memsz"], b"\0")
    return bytes(image)


def _relocations(elf: ELFFile, image: bytes) -> Iterator[tuple[int, str]]:
    """Yields the offset of each word that the loader would fill in, and an expression for it."""
    dynamic = next(elf.iter_segments("PT_DYNAMIC"))
    assert isinstance(dynamic, DynamicSegment)
    for table in dynamic.get_relocation_tables().values():
        assert isinstance(table, RelocationTable | RelrRelocationTable)
        for relocation in table.iter_relocations():
            offset, entry = relocation["r_offset"], relocation.entry
            addend = entry.get("r_addend", int.from_bytes(image[offset : offset + _WORD], "little"))
            symbol = dynamic.get_symbol(entry.get("r_info_sym", 0))
            if not symbol.name or symbol["st_shndx"] != "SHN_UNDEF":
                yield offset, f"library + {symbol['st_value'] + addend}"
            elif symbol["st_info"]["bind"] != "STB_WEAK":
                yield offset, f"{symbol.name} + {addend}"


def _assembly(elf: ELFFile, image_path: Path) -> Iterator[str]:
    image, done = _memory_image(elf), 0
    image_path.write_bytes(image)
    yield '.section .note.GNU-stack, "", @progbits'
    yield '.section .library, "ax"\n.balign 4096\nlibrary:'
    for offset, value in sorted(_relocations(elf, image)):
        if offset > done:
            yield f'.incbin "{image_path}", {done}, {offset - done}'
        yield f".quad {value}"
        done = offset + _WORD
    yield f'.incbin "{image_path}", {done}'
    symbols = elf.get_section_by_name(".dynsym")
    assert isinstance(symbols, SymbolTableSection)
    for symbol in symbols.iter_symbols():
        if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_shndx"] != "SHN_UNDEF":
            yield f".globl {symbol.name}\n.set {symbol.name}, library + {symbol['st_value']}"


def main(library: Path, output: Path) -> None:
    with library.open("rb") as stream:
        output.write_text("\n".join([*_assembly(ELFFile(stream), output.with_suffix(".bin")), ""]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
