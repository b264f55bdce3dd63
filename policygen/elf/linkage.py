"""What the dynamic loader reads from a file: dependencies, symbols and relocations."""

import os
import warnings
from collections import defaultdict
from dataclasses import dataclass

import lief

from policygen.elf.file import ElfFile, damaged
from policygen.facts import Dependencies, Target

lief.logging.disable()

_TAG = lief.ELF.DynamicEntry.TAG
_RELOCATION = lief.ELF.Relocation.TYPE
_SYMBOL = lief.ELF.Symbol
_VISIBILITY = lief.ELF.Symbol.VISIBILITY
_SLOT_RELOCATIONS = (_RELOCATION.X86_64_GLOB_DAT, _RELOCATION.X86_64_JUMP_SLOT)
_CODE_TYPES = (_SYMBOL.TYPE.FUNC, _SYMBOL.TYPE.GNU_IFUNC)
_AUDIT_TAGS: tuple[object, ...] = (0x6FFFFEFB, 0x6FFFFEFC)  # DT_DEPAUDIT, DT_AUDIT
_DT_TEXTREL, _DT_FLAGS, _DT_X86_64_PLT = 22, 30, 0x70000000
_DF_TEXTREL, _DF_1_NODEFLIB, _DF_1_PIE = 4, 0x800, 0x8000000


@dataclass(frozen=True)
class Linkage:
    dependencies: Dependencies
    exports: dict[str, dict[str, int]]  # name -> version, or "" -> address
    exported_data: dict[int, int]  # address -> size, of those that another file can replace
    symbols: dict[int, tuple[str, int]]  # address of a function -> name and size
    slots: dict[int, Target]  # GOT entries, which only the code that names them can reach
    pointers: dict[int, Target]  # all other relocated words, by address
    initialisers: tuple[int, ...]  # what the loader calls: DT_INIT, DT_FINI, IFUNC resolvers
    resolvers: tuple[int, ...]  # of IFUNCs, its own and those that it exports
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


def _relocates_code(elf: ElfFile) -> bool:
    """The loader may also rewrite a marked PLT. LIEF has no name for that tag."""
    entries = dict(elf.dynamic_entries)
    has_tag = _DT_TEXTREL in entries or _DT_X86_64_PLT in entries
    return has_tag or bool(entries.get(_DT_FLAGS, 0) & _DF_TEXTREL)


def _dependencies(elf: ElfFile, binary: lief.ELF.Binary) -> Dependencies:
    needed, soname, rpath, runpath, flags = [], "", "", None, 0
    for entry in binary.dynamic_entries:
        if isinstance(
            entry,
            lief.ELF.DynamicEntryLibrary
            | lief.ELF.DynamicEntryFilter
            | lief.ELF.DynamicEntryAuxiliary,
        ):
            needed.append(_text(entry.name))
        elif isinstance(entry, lief.ELF.DynamicSharedObject):
            soname = _text(entry.name)
        elif isinstance(entry, lief.ELF.DynamicEntryRpath):
            rpath = _text(entry.rpath)
        elif isinstance(entry, lief.ELF.DynamicEntryRunPath):
            runpath = _text(entry.runpath)
        elif entry.tag == _TAG.FLAGS_1:
            flags = entry.value
    strings = next((e.value for e in binary.dynamic_entries if e.tag == _TAG.STRTAB), 0)
    lists = (e.value for e in binary.dynamic_entries if e.tag in _AUDIT_TAGS)
    auditors = ":".join(elf.constant_string(strings + offset) or "" for offset in lists)
    return Dependencies(
        needed=tuple(needed),
        auditors=tuple(filter(None, auditors.split(":"))),
        soname=soname,
        rpath=rpath if runpath is None else "",
        runpath=runpath,
        skips_default_folders=bool(flags & _DF_1_NODEFLIB),
        marked_as_program=bool(flags & _DF_1_PIE),
        relocates_code=_relocates_code(elf),
    )


def _exports(binary: lief.ELF.Binary) -> dict[str, dict[str, int]]:
    exports: dict[str, dict[str, int]] = defaultdict(dict)
    for symbol in binary.dynamic_symbols:
        if (
            symbol.shndx
            and symbol.binding != _SYMBOL.BINDING.LOCAL
            and symbol.type != _SYMBOL.TYPE.TLS
        ):
            exports[_text(symbol.name)][_version(symbol)] = symbol.value
    return dict(exports)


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
        elif kind == _RELOCATION.X86_64_IRELATIVE:
            resolvers.append(relocation.addend)
        elif kind != _RELOCATION.X86_64_RELATIVE:
            symbol = relocation.symbol
            # Relocations that the linker has applied already stay in files made with --emit-relocs.
            if not symbol or relocation.purpose == lief.ELF.Relocation.PURPOSE.OBJECT:
                continue
            target = f"{_text(symbol.name)}@{_version(symbol)}"
            if kind == _RELOCATION.X86_64_COPY:
                copies.append(_text(symbol.name))
        is_slot = kind in _SLOT_RELOCATIONS or any(address in part for part in got)
        (slots if is_slot else pointers)[address] = target
    variables = (s for s in binary.dynamic_symbols if s.shndx and s.is_variable)
    exported_data = {s.value: s.size for s in variables if s.visibility == _VISIBILITY.DEFAULT}
    indirect = (s for s in binary.dynamic_symbols if s.shndx and s.type == _SYMBOL.TYPE.GNU_IFUNC)
    return Linkage(
        _dependencies(elf, binary),
        _exports(binary),
        exported_data,
        _symbols(binary),
        slots,
        pointers,
        (*initialisers, *resolvers),
        (*resolvers, *(s.value for s in indirect)),
        tuple(copies),
    )
