"""Names that `strip` took away, from the separate debug files that this host has."""

import contextlib
import os
from pathlib import Path

from policygen.elf.debug_file import debug_file_of
from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.policy import Role
from rewriter.hardened import Hardened


def _on_disk(hardened: Hardened, holder: str) -> ElfFile | None:
    """None if it has changed since the install, because its names would then mislead."""
    item = next((item for item in hardened.policy.objects if str(item.path) == holder), None)
    if item is None:
        return None
    if item.role == Role.PROGRAM:
        return hardened.elf
    elf = read_elf(item.path)
    return elf if content_digest(elf) == item.digest else None


def _symbols(path: Path) -> dict[int, str]:
    # Imported late, since it is slow to load and most hosts have no debug files.
    import lief

    lief.logging.disable()
    binary, kind = lief.ELF.parse(path), lief.ELF.Symbol.TYPE
    found = [
        (symbol.value, os.fsdecode(symbol.name).partition("@")[0].removeprefix("__GI_"))
        for symbol in (binary.symtab_symbols if binary else ())
        if symbol.shndx and (symbol.is_function or symbol.type == kind.OBJECT)
    ]
    # Of several names for one address, the last one stays: `open` rather than `__open64`.
    return dict(sorted(found, key=lambda e: (e[1].startswith("_"), len(e[1])), reverse=True))


def debug_names(hardened: Hardened, holder: str) -> dict[int, str]:
    with contextlib.suppress(AscError, OSError, ValueError):
        if (elf := _on_disk(hardened, holder)) and (path := debug_file_of(elf)):
            return _symbols(path)
    return {}
