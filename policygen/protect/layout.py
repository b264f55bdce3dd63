"""Maps out a program's variables, as far as its symbols and sections show them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from policygen.elf.debug_file import debug_file_of
from policygen.elf.file import PF_W, PT_DYNAMIC, PT_GNU_RELRO, SHF_ALLOC, ElfFile
from policygen.elf.symbols import Kind, Symbol, defined_symbols

_LOADERS_SECTIONS = (".got", ".got.plt", ".init_array", ".fini_array", ".preinit_array")


class Region(NamedTuple):
    """A range of data within which a pointer may move, and which it is assumed not to leave."""

    extent: range
    names: tuple[str, ...]  # empty for the gap between two symbols


def overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _sized_symbols(elf: ElfFile) -> list[Symbol]:
    symbols = defined_symbols(elf.data)
    if not elf.section(".symtab") and (separate := debug_file_of(elf)):
        symbols += defined_symbols(separate)
    return [symbol for symbol in symbols if symbol.extent]


def _linker_sets(elf: ElfFile) -> Iterator[tuple[str, range]]:
    """Yields the sections whose names are C identifiers.

    The linker defines __start_NAME and __stop_NAME for them, so code may treat each as one array.
    """
    for section in elf.sections:
        if section.flags & SHF_ALLOC and (name := elf.name_of(section)).isidentifier():
            yield name, range(section.addr, section.addr + section.size)


class Layout:
    def __init__(self, elf: ElfFile) -> None:
        symbols = _sized_symbols(elf)
        self.thread_locals = {s.name for s in symbols if s.kind == Kind.THREAD_LOCAL}
        self.symbols: dict[str, set[range]] = defaultdict(set)
        self._regions: list[Region] = []
        named = [(s.name, s.extent) for s in symbols if s.kind == Kind.VARIABLE]
        for name, extent in named:
            self.symbols[name].add(extent)
        for name, extent in sorted(
            [*named, *_linker_sets(elf)], key=lambda s: (s[1].start, len(s[0]))
        ):
            self._add(name, extent)

        self.end = elf.loads[-1].vaddr + elf.loads[-1].memsz
        self.writable = [range(s.vaddr, s.vaddr + s.memsz) for s in elf.loads if s.flags & PF_W]
        segments = filter(None, map(elf.segment, (PT_GNU_RELRO, PT_DYNAMIC)))
        sections = filter(None, map(elf.section, _LOADERS_SECTIONS))
        self._loaders = [range(s.vaddr, s.vaddr + s.memsz) for s in segments]
        self._loaders += (range(s.addr, s.addr + s.size) for s in sections)
        parts = [*self.writable, *self._loaders, *(region.extent for region in self._regions)]
        starts = {section.addr for section in elf.sections if section.flags & SHF_ALLOC}
        self._bounds = sorted(starts.union({0, 1 << 64}, *({p.start, p.stop} for p in parts)))

    def _add(self, name: str, extent: range) -> None:
        """Appends a region, or merges it with the last one if the two overlap."""
        if self._regions and overlap(self._regions[-1].extent, extent):
            last, names = self._regions.pop()
            both = range(last.start, max(last.stop, extent.stop))
            self._regions.append(Region(both, tuple(dict.fromkeys((*names, name)))))
        else:
            self._regions.append(Region(extent, (name,)))

    def is_variable(self, extent: range) -> bool:
        """Whether the extent is writable, and is not data that the loader manages."""
        is_inside = any(extent.start in part and extent.stop <= part.stop for part in self.writable)
        return is_inside and not any(overlap(part, extent) for part in self._loaders)

    def region_at(self, address: int) -> Region:
        index = bisect_right(self._regions, address, key=lambda region: region.extent.start) - 1
        if index >= 0 and address in self._regions[index].extent:
            return self._regions[index]
        index = bisect_right(self._bounds, address)
        return Region(range(self._bounds[index - 1], self._bounds[index]), ())

    def regions_of(self, extent: range) -> list[Region]:
        regions = [self.region_at(extent.start)]
        while regions[-1].extent.stop < extent.stop:
            regions.append(self.region_at(regions[-1].extent.stop))
        return regions

    def name_of(self, address: int) -> str:
        extent, names = self.region_at(address)
        if not names:
            return f"the word at {address:#x}"
        return names[0] + (f"+{address - extent.start:#x}" if address > extent.start else "")
