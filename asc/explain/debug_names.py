"""Names that `strip` took away, from the separate debug files that this host has."""

import contextlib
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


def _names_in(path: Path) -> dict[int, str]:
    # Imported late, since LIEF is slow to load and most hosts have no debug files.
    from policygen.elf.symbols import Kind, defined_symbols

    found = [
        (symbol.extent.start, symbol.name.removeprefix("__GI_"))
        for symbol in defined_symbols(path)
        if symbol.kind != Kind.THREAD_LOCAL
    ]
    # Of several names for one address, the last one stays: `open` rather than `__open64`.
    return dict(sorted(found, key=lambda e: (e[1].startswith("_"), len(e[1])), reverse=True))


def debug_names(hardened: Hardened, holder: str) -> dict[int, str]:
    with contextlib.suppress(AscError, OSError, ValueError):
        if (elf := _on_disk(hardened, holder)) and (path := debug_file_of(elf)):
            return _names_in(path)
    return {}
