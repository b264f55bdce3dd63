"""Reads which libraries a file asks for.

Every package upgrade runs this code, so it avoids importing LIEF.
"""

import os
from functools import cache
from itertools import takewhile
from pathlib import Path

from policygen.elf.arch import PLATFORM
from policygen.elf.dynamic import Dependencies, Need
from policygen.elf.file import ElfFile, read_elf
from policygen.elf.link_map import LinkMap
from policygen.elf.search import LoadedFile, search_of

_DT_NEEDED, _DT_STRTAB, _DT_SONAME, _DT_RPATH, _DT_TEXTREL = 1, 5, 14, 15, 22
_DT_RUNPATH, _DT_FLAGS, _DT_FLAGS_1 = 29, 30, 0x6FFFFFFB
_DT_DEPAUDIT, _DT_AUDIT, _DT_AUXILIARY, _DT_FILTER = 0x6FFFFEFB, 0x6FFFFEFC, 0x7FFFFFFD, 0x7FFFFFFF
_DF_TEXTREL, _DF_1_NODEFLIB, _DF_1_PIE = 4, 0x800, 0x8000000
_MAX_STRING_SIZE = 1 << 16


def read_dependencies(elf: ElfFile) -> Dependencies:
    entries = list(takewhile(lambda entry: entry[0], elf.dynamic_entries))
    last = dict(entries)

    def texts(*tags: int) -> list[str]:
        starts = (last.get(_DT_STRTAB, 0) + offset for tag, offset in entries if tag in tags)
        return [os.fsdecode(elf.read(at, _MAX_STRING_SIZE).partition(b"\0")[0]) for at in starts]

    def text(tag: int) -> str:
        return texts(tag)[-1] if tag in last else ""

    kinds = (_DT_NEEDED, _DT_AUXILIARY, _DT_FILTER)
    needs = zip(texts(*kinds), (tag for tag, _ in entries if tag in kinds), strict=True)
    return Dependencies(
        needs=tuple(Need(name, tag != _DT_NEEDED, tag == _DT_AUXILIARY) for name, tag in needs),
        auditors=tuple(filter(None, ":".join(texts(_DT_DEPAUDIT, _DT_AUDIT)).split(":"))),
        soname=text(_DT_SONAME),
        rpath="" if _DT_RUNPATH in last else text(_DT_RPATH),
        runpath=text(_DT_RUNPATH) if _DT_RUNPATH in last else None,
        skips_default_directories=bool(last.get(_DT_FLAGS_1, 0) & _DF_1_NODEFLIB),
        marked_as_program=bool(last.get(_DT_FLAGS_1, 0) & _DF_1_PIE),
        relocates_code=_DT_TEXTREL in last or bool(last.get(_DT_FLAGS, 0) & _DF_TEXTREL),
    )


def marked_plt(elf: ElfFile) -> range:
    """Returns the PLT entries that glibc may rewrite if `glibc.cpu.plt_rewrite` is set."""
    entries = dict(elf.dynamic_entries)
    start = entries.get(PLATFORM.DT_PLT, 0)
    return range(start, start + entries.get(PLATFORM.DT_PLTSZ, 0))


@cache
def _dependencies_of(library: Path) -> Dependencies:
    return read_dependencies(read_elf(library))


def libraries_at_start(program: ElfFile) -> list[Path]:
    """Returns the libraries that the loader would now map, on any processor.

    The loader itself and missing libraries are left out.
    """
    if not program.interpreter:
        return []
    loader = read_elf(Path(program.interpreter))
    first = LoadedFile(program.path.resolve(), read_dependencies(program))
    start = LinkMap(first, search_of(program, loader), _dependencies_of)
    maps = start.at_start(program.interpreter, loader.path)
    found = (file.path for own in maps for file in own.scope if file not in (first, own.loader))
    return list(dict.fromkeys(found))
