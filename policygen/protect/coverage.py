"""Finds the loads and stores of a global variable, and the ways in which a store may be missed.

A correct store that isn't recorded would look like corruption at the next load.
"""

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
# A compiler may index an array from a base before its start, which lies in another variable. In
# position-independent code that takes an extra instruction, so it is rare there and the distance is
# small. This is the largest distance that is considered.
_BIAS = 256 * WORD
_TABLES = (4, 11)  # SHT_RELA and SHT_DYNSYM


class Reason(Enum):
    """Why a function pointer is left out."""

    ESCAPES = "its address escapes"
    UNBOUNDED = "no symbol sets it apart from data whose address escapes"
    SHARED = "a library may write it"
    UNPATCHABLE = "a store can't be patched"
    UNUSED = "no instruction is seen to load it"


class Risk(NamedTuple):
    """A way in which a correct store to a variable could go unrecorded."""

    reason: Reason
    explanation: str


class _Leak(NamedTuple):
    """An address that the analysis loses sight of at `place`."""

    address: int
    how: str
    place: int


@dataclass
class Coverage:
    """The instructions that access one variable."""

    variable: Variable
    uses: list[Use]
    unrecordable: list[Use]
    risk: Risk | None = None
    # The places of indexed stores that start at this scalar, but may mean the array before it.
    ambiguous_stores: tuple[str, ...] = ()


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


class AccessFinder:
    """Finds the accesses to the program's globals, and caches the pointer analysis behind them."""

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
        """The pointers in the program's initialised data, as sorted (target, location) pairs."""
        elf, own_addresses = self.program.elf, self.program.facts.own_addresses
        pointers = self.linkage.pointers.items()
        held = [(address, at) for at, target in pointers for address in own_addresses(target)]
        if elf.is_fixed:
            # Symbol and relocation tables hold addresses too, but the program doesn't follow them.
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
        """The indexed stores whose base may lie outside the array that they mean, by base."""
        elf = self.program.elf
        first = 0 if elf.is_fixed else self.layout.writable[0].start - _BIAS
        accesses = self.uses_of(range(first, self.layout.end + 1)).accesses
        indexed = (t for t in accesses if t.is_indexed_store)
        return sorted(filter(self._may_be_biased, indexed), key=lambda access: access.origin)

    def has_escaped(self, extent: range) -> Reason | None:
        """Returns why the extent's address escapes, or None if a quick analysis sees no escape.

        This settles most of the thousands of function pointers in a program's tables.
        """
        regions = self.layout.regions_of(extent)
        if not next(self._leaks(extent, regions, QUICK_SEARCH), None):
            return None
        return Reason.ESCAPES if all(region.names for region in regions) else Reason.UNBOUNDED

    def cover(self, name: str, extent: range) -> Coverage:
        """Analyses one variable thoroughly."""
        regions = self.layout.regions_of(extent)
        near = range(regions[0].extent.start - _BIAS, regions[-1].extent.stop + 1)
        accesses = [
            access
            for access in self.uses_of(near, DEEP_SEARCH).accesses
            if _is_meant_for(access, extent)
        ]
        variable, operands = Variable(name, extent), {t.site: t.operand for t in accesses}
        coverage = Coverage(variable, [], [], self._risk(extent, regions))
        for site, operand in sorted(operands.items()):
            uses = coverage.uses if operand.is_recordable else coverage.unrecordable
            uses.append(use_at(self.program, site, operand, variable))
        if len(extent) <= WORD:
            varying = (t.site for t in accesses if t.is_indexed_store)
            coverage.ambiguous_stores = tuple(map(self.program.describe, varying))
        return coverage

    def _leaks(self, extent: range, regions: list[Region], limits: SearchLimits) -> Iterator[_Leak]:
        """Yields each way in which a pointer that could reach the extent is lost from sight."""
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

    def _risk(self, extent: range, regions: list[Region]) -> Risk | None:
        """Returns the risk from the nearest leak, or else from an export of the variable."""

        def distance(leak: _Leak) -> int:
            return 0 if leak.address in extent else abs(leak.address - extent.start)

        leak = min(self._leaks(extent, regions, DEEP_SEARCH), key=distance, default=None)
        if not leak:
            names = (name for region in regions for name in region.names)
            return next(filter(None, map(self._risk_of_export, names)), None)
        how = f"{leak.how} {self.program.describe(leak.place)}"
        if leak.address in extent:
            return Risk(Reason.ESCAPES, f"its address {how}")
        if all(region.names for region in regions):
            return Risk(Reason.ESCAPES, f"the address of {self.layout.name_of(leak.address)} {how}")
        how = f"no symbol bounds it, and the address {leak.address:#x} near it {how}"
        return Risk(Reason.UNBOUNDED, how)

    def _may_be_biased(self, access: MemoryAccess) -> bool:
        """Whether a store may mean another variable than the one that its base lies in.

        A base at the very start of an array is taken to mean that array.
        """
        extent, names = self.layout.region_at(access.origin)
        return not names or access.origin != extent.start or len(extent) <= WORD

    def _risk_of_export(self, name: str) -> Risk | None:
        """Returns a risk if the variable is exported and other code can find it by name."""
        if name not in self.program.facts.exports:
            return None
        if self._loading.exposes_everything:
            return Risk(Reason.SHARED, "it is exported, and `libraries` doesn't say to whom")
        # A library that imports the symbol, or passes it to dlsym, contains this string.
        spelling, elf = os.fsencode(name) + b"\0", self.program.elf
        for module in self._image.modules[1:]:
            if spelling in module.elf.data:
                return Risk(Reason.SHARED, f"{module.path.name} can reach it by name")
        if b"dlsym\0" in elf.data and len(elf.addresses_of(b"\0" + spelling)) > 1:
            return Risk(Reason.SHARED, "the program may look it up by name")
        return None


def _reach(regions: list[Region]) -> range:
    """Returns the pointer values that can lead into these regions.

    The address just past an array is one of them, since code may walk down from there.
    """
    start, stop = regions[0].extent.start, regions[-1].extent.stop
    return range(start, stop if stop - start <= WORD and regions[0].names else stop + 1)


def _is_meant_for(access: MemoryAccess, extent: range) -> bool:
    """Whether an access belongs to the variable.

    An indexed access that starts in another variable doesn't: that is the overflow to be caught.
    """
    if access.address is None:
        return access.origin in extent
    return overlap(range(access.address, access.address + access.operand.size), extent)
