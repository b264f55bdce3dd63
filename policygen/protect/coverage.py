"""The loads and stores of one global, and the reasons to fear that a correct store is missed."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from policygen.arch.accesses import (
    DEEP_SEARCH,
    QUICK_SEARCH,
    ExtentUses,
    MemoryAccess,
    Operand,
    SearchLimits,
)
from policygen.elf.linkage import Linkage, read_linkage
from policygen.facts.code_pointers import words_within
from policygen.policy.protection import Use, Variable
from policygen.program.loading import Loading
from policygen.program.modules import Module, ProcessImage
from policygen.protect.layout import Layout, Region, overlap

WORD = 8
# Compilers index an array from a place before its start, which lies in some other variable.
# That takes an extra instruction in position-independent code, so there it is rare, and small.
_BIAS = 256 * WORD
_TABLES = (4, 11)  # SHT_RELA and SHT_DYNSYM


class Reason(Enum):
    """Why a function pointer is left out."""

    ESCAPES = "its address escapes"
    UNBOUNDED = "no symbol sets it apart from data whose address escapes"
    SHARED = "a library may write it"
    UNPATCHABLE = "a store can't be patched"
    UNUSED = "no instruction is seen to load it"


class Doubt(NamedTuple):
    reason: Reason
    words: str


class _Leak(NamedTuple):
    address: int
    how: str
    place: int


@dataclass
class Coverage:
    variable: Variable
    uses: list[Use]
    unrecordable: list[Use]
    doubt: Doubt | None = None
    ambiguous_stores: tuple[str, ...] = ()  # to a scalar, or from the end of what is before it


def use_at(module: Module, site: int, operand: Operand, variable: Variable) -> Use:
    return Use(
        site,
        variable,
        operand.size,
        operand.loads,
        operand.stores,
        module.describe(site),
        needs_red_zone=module.instrumenter.may_use_red_zone(site),
    )


class Surveyor:
    def __init__(self, image: ProcessImage, loading: Loading) -> None:
        self.program, self._image, self._loading = image.program, image, loading
        self._extent_uses: dict[tuple[range, SearchLimits], ExtentUses] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.program.elf)

    @cached_property
    def linkage(self) -> Linkage:
        return read_linkage(self.program.elf)

    @cached_property
    def held_addresses(self) -> list[tuple[int, int]]:
        """Each address that the program's data holds at the start, and where."""
        elf, own_addresses = self.program.elf, self.program.facts.own_addresses
        pointers = self.linkage.pointers.items()
        held = [(address, at) for at, target in pointers for address in own_addresses(target)]
        if elf.is_fixed:
            # The tables of symbols and relocations name addresses too, and lead no code there.
            tables = [range(s.addr, s.addr + s.size) for s in elf.sections if s.type in _TABLES]
            words = words_within(elf, elf.loads[0].vaddr, self.layout.end + 1).items()
            held += ((word, at) for at, word in words if not any(at in t for t in tables))
        return sorted(pair for pair in held if pair[1] not in self.linkage.slots)

    def uses_of(self, extent: range, limits: SearchLimits = QUICK_SEARCH) -> ExtentUses:
        if (extent, limits) not in self._extent_uses:
            self._extent_uses[extent, limits] = self.program.instrumenter.uses_of(extent, limits)
        return self._extent_uses[extent, limits]

    @cached_property
    def _indexed_stores(self) -> list[MemoryAccess]:
        """Those that may mean another variable than the one they start from, by that start."""
        elf = self.program.elf
        first = 0 if elf.is_fixed else self.layout.writable[0].start - _BIAS
        accesses = self.uses_of(range(first, self.layout.end + 1)).accesses
        indexed = (t for t in accesses if t.is_indexed_store)
        return sorted(filter(self._may_be_biased, indexed), key=lambda access: access.origin)

    def has_escaped(self, extent: range) -> Reason | None:
        """A quick answer for most words, which the thousands in a program's tables need."""
        regions = self.layout.regions_of(extent)
        if not next(self._leaks(extent, regions, QUICK_SEARCH), None):
            return None
        return Reason.ESCAPES if all(region.names for region in regions) else Reason.UNBOUNDED

    def cover(self, name: str, extent: range) -> Coverage:
        regions = self.layout.regions_of(extent)
        near = range(regions[0].extent.start - _BIAS, regions[-1].extent.stop + 1)
        accesses = [
            access
            for access in self.uses_of(near, DEEP_SEARCH).accesses
            if _is_meant_for(access, extent)
        ]
        variable, operands = Variable(name, extent), {t.site: t.operand for t in accesses}
        coverage = Coverage(variable, [], [], self._doubt(extent, regions))
        for site, operand in sorted(operands.items()):
            uses = coverage.uses if operand.is_recordable else coverage.unrecordable
            uses.append(use_at(self.program, site, operand, variable))
        if len(extent) <= WORD:
            varying = (t.site for t in accesses if t.is_indexed_store)
            coverage.ambiguous_stores = tuple(map(self.program.describe, varying))
        return coverage

    def _leaks(self, extent: range, regions: list[Region], limits: SearchLimits) -> Iterator[_Leak]:
        reach = _reach(regions)
        first, last = (bisect_left(self.held_addresses, (a,)) for a in (reach.start, reach.stop))
        held = map(self.held_addresses.__getitem__, range(first, last))
        yield from (_Leak(address, "is held at", place) for address, place in held)
        extent_uses = self.uses_of(reach, limits)
        for address, site, may_be_an_end in extent_uses.escapes:
            if may_be_an_end or address < regions[-1].extent.stop:
                yield _Leak(address, "escapes at", site)

        stores = [t for t in extent_uses.accesses if t.is_indexed_store]
        if len(reach) > WORD:
            lowest = 0 if self.program.elf.is_fixed else reach.start - _BIAS
            below = (t for t in self._indexed_stores if t.origin < reach.start)
            stores += (access for access in below if access.origin >= lowest)
        for access in stores:
            if access.origin not in extent:
                yield _Leak(access.origin, "is indexed by the store at", access.site)

    def _doubt(self, extent: range, regions: list[Region]) -> Doubt | None:
        def distance(leak: _Leak) -> int:
            return 0 if leak.address in extent else abs(leak.address - extent.start)

        leak = min(self._leaks(extent, regions, DEEP_SEARCH), key=distance, default=None)
        if not leak:
            names = (name for region in regions for name in region.names)
            return next(filter(None, map(self._sharer, names)), None)
        words = f"{leak.how} {self.program.describe(leak.place)}"
        if leak.address in extent:
            return Doubt(Reason.ESCAPES, f"its address {words}")
        if all(region.names for region in regions):
            return Doubt(
                Reason.ESCAPES, f"the address of {self.layout.name_of(leak.address)} {words}"
            )
        words = f"no symbol bounds it, and the address {leak.address:#x} near it {words}"
        return Doubt(Reason.UNBOUNDED, words)

    def _may_be_biased(self, access: MemoryAccess) -> bool:
        """The start of another array is taken to mean that array."""
        extent, names = self.layout.region_at(access.origin)
        return not names or access.origin != extent.start or len(extent) <= WORD

    def _sharer(self, name: str) -> Doubt | None:
        if name not in self.program.facts.exports:
            return None
        if self._loading.exposes_everything:
            return Doubt(Reason.SHARED, "it is exported, and `libraries` doesn't say to whom")
        # An import, or a name for dlsym.
        spelling, elf = os.fsencode(name) + b"\0", self.program.elf
        for module in self._image.modules[1:]:
            if spelling in module.elf.data:
                return Doubt(Reason.SHARED, f"{module.path.name} can reach it by name")
        if b"dlsym\0" in elf.data and len(elf.addresses_of(b"\0" + spelling)) > 1:
            return Doubt(Reason.SHARED, "the program may look it up by name")
        return None


def _reach(regions: list[Region]) -> range:
    """The addresses that lead into these. Code runs down from an array's end, so that is one."""
    start, stop = regions[0].extent.start, regions[-1].extent.stop
    return range(start, stop if stop - start <= WORD and regions[0].names else stop + 1)


def _is_meant_for(access: MemoryAccess, extent: range) -> bool:
    """An access that starts elsewhere and strays in is just what is to be caught."""
    if access.address is None:
        return access.origin in extent
    return overlap(range(access.address, access.address + access.operand.size), extent)
