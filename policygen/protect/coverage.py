"""The loads and stores of one global, and the reasons to fear that a correct store is missed."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from policygen.elf.file import PF_X
from policygen.elf.linkage import Linkage, read_linkage
from policygen.loading import Loading
from policygen.protect.layout import Layout, Region, overlap
from policygen.protect.planned import Use, Variable
from policygen.world import Module, World
from policygen.x86_64.globals import Globals, Touch, Traffic
from policygen.x86_64.operands import Operand

WORD = 8
# Compilers index an array from a place before its start, which lies in some other variable.
_BIAS = 256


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


@dataclass
class Coverage:
    variable: Variable
    uses: list[Use]
    unrecordable: list[Use]
    doubt: Doubt | None = None  # the gravest


def use_at(module: Module, site: int, operand: Operand, variable: Variable) -> Use:
    body = module.listing.body_at(site)
    return Use(
        site,
        variable,
        operand.size,
        operand.loads,
        operand.stores,
        module.describe(site),
        needs_red_zone=not body or body.may_use_red_zone,
    )


class Surveyor:
    def __init__(self, world: World, loading: Loading) -> None:
        self.program, self._world, self._loading = world.program, world, loading
        self._traffic: dict[range, Traffic] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.program.elf)

    @cached_property
    def globals(self) -> Globals:
        return Globals(self.program.listing)

    @cached_property
    def linkage(self) -> Linkage:
        return read_linkage(self.program.elf)

    @cached_property
    def held_addresses(self) -> list[tuple[int, int]]:
        """Each address that the program's data holds at the start, and where."""
        elf, held = self.program.elf, []
        for place, target in self.linkage.pointers.items():
            if isinstance(target, int):
                held.append((target, place))
            else:
                own = self.program.definitions(target.partition("@")[0], "")
                held += ((address, place) for address in own)
        top = elf.loads[-1].vaddr + elf.loads[-1].memsz
        for load in elf.loads if elf.is_fixed else ():
            # The tables of symbols and relocations name addresses too, and lead no code there.
            if not load.flags & PF_X and (load.offset or not elf.interpreter):
                places = range(-(-load.vaddr // WORD) * WORD, load.vaddr + load.filesz, WORD)
                words = ((elf.word(place), place) for place in places)
                held += (pair for pair in words if elf.loads[0].vaddr <= pair[0] <= top)
        return sorted(pair for pair in held if pair[1] not in self.linkage.slots)

    def traffic(self, extent: range) -> Traffic:
        if extent not in self._traffic:
            self._traffic[extent] = self.globals.traffic(extent)
        return self._traffic[extent]

    def cover(self, name: str, extent: range) -> Coverage:
        regions = self.layout.regions_of(extent)
        around = range(regions[0].extent.start, regions[-1].extent.stop)
        # Code may run down from the end of an array.
        is_aggregate = len(around) > WORD or not regions[0].names
        near = range(around.start - _BIAS, around.stop + 1) if is_aggregate else around
        touches = [t for t in self.traffic(near).touches if _is_meant_for(t, extent)]

        variable, operands = Variable(name, extent), {t.site: t.operand for t in touches}
        coverage = Coverage(variable, [], [], next(self._doubts(extent, regions, near), None))
        for site, operand in sorted(operands.items()):
            uses = coverage.uses if operand.is_recordable else coverage.unrecordable
            uses.append(use_at(self.program, site, operand, variable))
        return coverage

    def _doubts(self, extent: range, regions: list[Region], near: range) -> Iterator[Doubt]:
        around = range(regions[0].extent.start, regions[-1].extent.stop)
        traffic, describe = self.traffic(near), self.program.describe
        leaks = [(a, f"escapes at {describe(site)}") for a, site in traffic.escapes if a in around]
        first, last = (bisect_left(self.held_addresses, (a,)) for a in (around.start, around.stop))
        leaks += ((a, f"is held at {at:#x}") for a, at in self.held_addresses[first:last])
        leaks += (
            (touch.origin, f"is indexed by the store at {describe(touch.site)}")
            for touch in traffic.touches
            if touch.address is None and touch.operand.stores and touch.origin not in extent
            if touch.origin in around or self._may_be_biased(touch)
        )
        if own := [words for address, words in leaks if address in extent]:
            yield Doubt(Reason.ESCAPES, f"its address {own[0]}")
        yield from self._sharers(regions)
        if leaks:
            address, words = min(leaks, key=lambda leak: abs(leak[0] - extent.start))
            if all(region.names for region in regions):
                name = self.layout.name_of(address)
                yield Doubt(Reason.ESCAPES, f"the address of {name} {words}")
            else:
                words = f"no symbol bounds it, and the address {address:#x} near it {words}"
                yield Doubt(Reason.UNBOUNDED, words)

    def _may_be_biased(self, touch: Touch) -> bool:
        """The start of another array is taken to mean that array."""
        extent, names = self.layout.region_at(touch.origin)
        return not names or touch.origin != extent.start or len(extent) <= WORD

    def _sharers(self, regions: list[Region]) -> Iterator[Doubt]:
        exports = self.program.facts.exports
        for name in (name for region in regions for name in region.names if name in exports):
            if self._loading.exposes_everything:
                yield Doubt(Reason.SHARED, "it is exported, and `libraries` doesn't say to whom")
            # An import or a name for dlsym.
            spelling = name.encode(errors="surrogateescape") + b"\0"
            for module in self._world.modules[1:]:
                if spelling in module.elf.data:
                    yield Doubt(Reason.SHARED, f"{module.path.name} can reach it by name")
            elf = self.program.elf
            if b"dlsym\0" in elf.data and len(elf.addresses_of(b"\0" + spelling)) > 1:
                yield Doubt(Reason.SHARED, "the program may look it up by name")


def _is_meant_for(touch: Touch, extent: range) -> bool:
    """An access that starts elsewhere and strays in is just what is to be caught."""
    if touch.address is None:
        return touch.origin in extent
    return overlap(range(touch.address, touch.address + touch.operand.size), extent)
