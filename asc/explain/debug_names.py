"""Recovers the names of stripped functions from this host's separate debug files."""

import contextlib
from pathlib import Path

from policygen.elf.debug_file import debug_file_of
from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.policy import Role
from rewriter.hardened import Hardened


def _on_disk(hardened: Hardened, object_path: str) -> ElfFile | None:
    """Reads an object of the policy, or returns None if it has changed since the analysis."""
    item = next((item for item in hardened.policy.objects if str(item.path) == object_path), None)
    if item is None:
        return None
    if item.role == Role.PROGRAM:
        return hardened.elf
    elf = read_elf(item.path)
    return elf if content_digest(elf) == item.digest else None


def _names_in(path: Path) -> dict[int, str]:
    # LIEF is slow to import, and most hosts have no debug files.
    from policygen.elf.symbols import Kind, defined_symbols

    found = [
        (symbol.extent.start, symbol.name.removeprefix("__GI_"))
        for symbol in defined_symbols(path)
        if symbol.kind != Kind.THREAD_LOCAL
    ]
    # Where an address has several names, the plainest sorts last and wins: `open`, not `__open64`.
    return dict(sorted(found, key=lambda e: (e[1].startswith("_"), len(e[1])), reverse=True))


def debug_names(hardened: Hardened, object_path: str) -> dict[int, str]:
    with contextlib.suppress(AscError, OSError, ValueError):
        if (elf := _on_disk(hardened, object_path)) and (path := debug_file_of(elf)):
            return _names_in(path)
    return {}
