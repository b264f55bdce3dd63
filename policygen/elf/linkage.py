"""What the dynamic loader reads from a file: dependencies, symbols and relocations."""

import os
import warnings
from collections import defaultdict
from dataclasses import dataclass

import lief

from policygen.elf.arch import PLATFORM
from policygen.elf.dependencies import read_dependencies
from policygen.elf.dynamic import Dependencies, ExportTraits, Target
from policygen.elf.file import ElfFile, damaged

lief.logging.disable()

_TAG = lief.ELF.DynamicEntry.TAG
_GLOB_DAT, _JUMP_SLOT, _RELATIVE, _IRELATIVE, _COPY = (
    lief.ELF.Relocation.TYPE[PLATFORM.RELOCATION_PREFIX + name]
    for name in ("GLOB_DAT", "JUMP_SLOT", "RELATIVE", "IRELATIVE", "COPY")
)
_SYMBOL = lief.ELF.Symbol
_VISIBILITY = lief.ELF.Symbol.VISIBILITY
_SLOT_RELOCATIONS = (_GLOB_DAT, _JUMP_SLOT)
_CODE_TYPES = (_SYMBOL.TYPE.FUNC, _SYMBOL.TYPE.GNU_IFUNC)
_LOCAL_VISIBILITIES = (_VISIBILITY.HIDDEN, _VISIBILITY.INTERNAL)
_OLDEST_VERSION, _HIDDEN_VERSION = 2, 0x8000  # in a symbol's version index


@dataclass(frozen=True)
class Linkage:
    dependencies: Dependencies
    exports: dict[str, dict[str, int]]  # name -> version, or "" -> address
    export_traits: ExportTraits
    # The size, by address, of each variable that another file can interpose.
    exported_data: dict[int, int]
    symbols: dict[int, tuple[str, int]]  # address of a function -> name and size
    slots: dict[int, Target]  # GOT entries, which only the code that names them can reach
    pointers: dict[int, Target]  # all other relocated words, by address
    initialisers: tuple[int, ...]  # what the loader calls: DT_INIT, DT_FINI, IFUNC resolvers
    resolvers: tuple[int, ...]  # the resolvers of its private and exported IFUNCs
    copies: tuple[str, ...]  # the libraries' variables that the loader copies into this file

    @property
    def exported(self) -> set[int]:
        return {address for versions in self.exports.values() for address in versions.values()}


def _text(name: str | bytes) -> str:
    return os.fsdecode(name)


def _version(symbol: lief.ELF.Symbol) -> str:
    version = symbol.symbol_version
    auxiliary = version.symbol_version_auxiliary if version else None
    return _text(auxiliary.name) if auxiliary else ""


def _exports(binary: lief.ELF.Binary) -> tuple[dict[str, dict[str, int]], ExportTraits]:
    exports: dict[str, dict[str, int]] = defaultdict(dict)
    hidden, unique, canonical, oldest = set(), set(), {}, ""
    for symbol in binary.dynamic_symbols:
        if (
            not (symbol.value or symbol.shndx)
            or symbol.binding == _SYMBOL.BINDING.LOCAL
            or symbol.type == _SYMBOL.TYPE.TLS
            or symbol.visibility in _LOCAL_VISIBILITIES
        ):
            continue
        name, version = _text(symbol.name), _version(symbol)
        if not symbol.shndx:
            canonical[name] = version
            continue
        exports[name][version] = symbol.value
        index = symbol.symbol_version.value if symbol.symbol_version else 0
        if index & _HIDDEN_VERSION:
            hidden.add((name, version))
        if index & ~_HIDDEN_VERSION == _OLDEST_VERSION:
            oldest = version
        if symbol.binding == _SYMBOL.BINDING.GNU_UNIQUE:
            unique.add(name)
    return dict(exports), ExportTraits(frozenset(hidden), oldest, frozenset(unique), canonical)


def _symbols(binary: lief.ELF.Binary) -> dict[int, tuple[str, int]]:
    found = [
        (symbol.value, _text(symbol.name), symbol.size)
        for symbol in binary.symbols
        if symbol.shndx and symbol.type in _CODE_TYPES
    ]
    # Of several names for one function, the last one stays: `open` rather than `__open64`.
    found.sort(key=lambda entry: (entry[1].startswith("_"), len(entry[1])), reverse=True)
    return {address: (name, size) for address, name, size in found}


def _got_ranges(elf: ElfFile) -> list[range]:
    sections = (elf.section(name) for name in (".got", ".got.plt"))
    return [range(s.addr, s.addr + s.size, 8) for s in sections if s]


def read_linkage(elf: ElfFile) -> Linkage:
    # LIEF warns of each tag or type that it has no name for, and then gives the number.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _read(elf)


def _read(elf: ElfFile) -> Linkage:
    config = lief.ELF.ParserConfig()
    config.parse_notes = config.parse_overlay = False
    binary = lief.ELF.parse(elf.data, config)
    if binary is None:
        raise damaged(elf, "its dynamic tables can't be read")

    got = _got_ranges(elf)
    slots: dict[int, Target] = {}
    if elf.is_fixed:
        slots = {address: elf.word(address) for part in got for address in part}
    pointers: dict[int, Target] = {}
    copies, resolvers = [], []
    initialisers = [e.value for e in binary.dynamic_entries if e.tag in (_TAG.INIT, _TAG.FINI)]
    for relocation in binary.relocations:
        address, kind = relocation.address, relocation.type
        target: Target = relocation.addend
        if relocation.encoding == lief.ELF.Relocation.ENCODING.RELR:
            target = elf.word(address)
        elif kind == _IRELATIVE:
            resolvers.append(relocation.addend)
        elif kind != _RELATIVE:
            symbol = relocation.symbol
            # Relocations that the linker has applied already stay in files made with --emit-relocs.
            if not symbol or relocation.purpose == lief.ELF.Relocation.PURPOSE.OBJECT:
                continue
            target = f"{_text(symbol.name)}@{_version(symbol)}"
            if kind == _COPY:
                copies.append(_text(symbol.name))
        is_slot = kind in _SLOT_RELOCATIONS or any(address in part for part in got)
        (slots if is_slot else pointers)[address] = target
    variables = (s for s in binary.dynamic_symbols if s.shndx and s.is_variable)
    exported_data = {s.value: s.size for s in variables if s.visibility == _VISIBILITY.DEFAULT}
    indirect = (s for s in binary.dynamic_symbols if s.shndx and s.type == _SYMBOL.TYPE.GNU_IFUNC)
    return Linkage(
        read_dependencies(elf),
        *_exports(binary),
        exported_data,
        _symbols(binary),
        slots,
        pointers,
        (*initialisers, *resolvers),
        (*resolvers, *(s.value for s in indirect)),
        tuple(copies),
    )
