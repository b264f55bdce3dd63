"""Finds libraries in the order that ld.so does, without running anything."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from policygen.elf.staging import staged_places
from policygen.facts import Dependencies
from policygen.x86_64 import platform

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_SIZE = 48
_CACHE_ENTRY = struct.Struct("<iIIIQ")
_NATIVE_ELF = re.compile(rb"\x7fELF\x02\x01.{12}\x3e\x00", re.DOTALL)
# musl's loader is also all of these.
_MUSL_ITSELF = re.compile(r"lib(c|pthread|rt|m|dl|util|xnet)\..*")
_library_path: ContextVar[str] = ContextVar("library_path")


def library_path() -> str:
    return _library_path.get(os.environ.get("LD_LIBRARY_PATH", ""))


def lasting_library_path() -> str:
    """One that means the same in any folder."""
    folders = library_path().replace(";", ":").split(":") if library_path() else []
    return ":".join(f if f.startswith("$") else str(Path(f).absolute()) for f in folders)


@contextmanager
def searching(folders: str) -> Iterator[None]:
    """As if LD_LIBRARY_PATH were `folders`."""
    token = _library_path.set(folders)
    try:
        yield
    finally:
        _library_path.reset(token)


@dataclass(frozen=True)
class Requester:
    """An object that needs a library, and the one that needed it in turn."""

    origin: Path
    dependencies: Dependencies
    parent: "Requester | None"

    def lineage(self) -> Iterator["Requester"]:
        yield self
        if self.parent:
            yield from self.parent.lineage()

    def expand(self, path: str) -> list[Path]:
        def substitute(text: str, name: str, value: str) -> str:
            return re.sub(rf"\$({name}\b|\{{{name}\}})", lambda _: value, text)

        path = substitute(path, "ORIGIN", str(self.origin))
        path = substitute(path, "PLATFORM", platform.PLATFORM)
        choices = dict.fromkeys(substitute(path, "LIB", lib) for lib in platform.LIB_FOLDERS)
        return [Path(choice) for choice in choices]

    def folders(self, path_list: str | None) -> list[Path]:
        return (
            [f for entry in path_list.split(":") for f in self.expand(entry)] if path_list else []
        )


@cache
def _ld_cache() -> dict[str, list[Path]]:
    try:
        data = Path("/etc/ld.so.cache").read_bytes()
    except OSError:
        return {}
    data = data[data.find(_CACHE_MAGIC) :]
    count = int.from_bytes(data[len(_CACHE_MAGIC) : len(_CACHE_MAGIC) + 4], "little")
    count = min(count, (len(data) - _CACHE_HEADER_SIZE) // _CACHE_ENTRY.size)
    entries: dict[str, list[Path]] = {}
    for index in range(count):
        flags, *offsets, _, hwcap = _CACHE_ENTRY.unpack_from(
            data, _CACHE_HEADER_SIZE + index * _CACHE_ENTRY.size
        )
        name, path = (os.fsdecode(data[at : data.find(b"\0", at)]) for at in offsets)
        usable = not hwcap or any(f"/{folder}/" in path for folder in platform.hwcaps_folders())
        if flags == platform.LD_CACHE_FLAGS and usable:
            entries.setdefault(name, []).append(Path(path))
    return {
        name: sorted(paths, key=lambda p: p.parent.name * ("glibc-hwcaps" in p.parts), reverse=True)
        for name, paths in entries.items()
    }


def _is_native(path: Path) -> bool:
    """The loader passes over a file for another processor."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _NATIVE_ELF.match(stream.read(20)) is not None
    except OSError:
        return False


def _default_folders() -> list[Path]:
    return [Path(prefix, lib) for lib in platform.LIB_FOLDERS for prefix in ("/", "/usr")]


def _glibc_candidates(name: str, requester: Requester) -> Iterator[Path]:
    def within(folders: list[Path]) -> Iterator[Path]:
        subfolders = (*platform.hwcaps_folders(), "")
        return (folder / subfolder / name for folder in folders for subfolder in subfolders)

    lineage = list(requester.lineage())
    if requester.dependencies.runpath is None:
        for ancestor in lineage:
            yield from within(ancestor.folders(ancestor.dependencies.rpath))
    yield from within(lineage[-1].folders(library_path().replace(";", ":")))
    yield from within(requester.folders(requester.dependencies.runpath))
    if not requester.dependencies.skips_default_folders:
        yield from _ld_cache().get(name, ())
        yield from within(_default_folders())


def _musl_candidates(name: str, requester: Requester, loader: Path) -> Iterator[Path]:
    if _MUSL_ITSELF.fullmatch(name):
        yield loader
    folders = requester.folders(library_path())
    for ancestor in requester.lineage():
        folders += ancestor.folders(ancestor.dependencies.runpath or ancestor.dependencies.rpath)
    try:
        configured = (loader.parent.parent / platform.MUSL_PATH_FILE).read_text()
    except OSError:
        configured = "/lib:/usr/local/lib:/usr/lib"
    folders += [Path(folder) for folder in re.split("[:\n]", configured) if folder]
    yield from (folder / name for folder in folders)


def find_library(name: str, requester: Requester, loader: Path | None) -> Path | None:
    if "/" in name:
        candidates: Iterator[Path] = iter(requester.expand(name))
    elif loader and loader.name.startswith("ld-musl"):
        candidates = _musl_candidates(name, requester, loader)
    else:
        candidates = _glibc_candidates(name, requester)
    on_host = list(candidates)
    staged = (place for path in on_host for place in staged_places(path))
    return next((path.absolute() for path in chain(staged, on_host) if _is_native(path)), None)


def installed_libraries(pattern: str) -> list[str]:
    """The names that match a glob among those that glibc's loader can find by default."""
    cached = (name for name in _ld_cache() if Path(name).match(pattern))
    found = (path.name for folder in _default_folders() for path in folder.glob(pattern))
    return sorted({*cached, *found})


def system_preloads() -> list[str]:
    try:
        text = Path("/etc/ld.so.preload").read_text()
    except OSError:
        return []
    return re.sub("#.*", "", text).replace(":", " ").split()
