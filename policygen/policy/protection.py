"""What the rewriter is to put where, so that a program's protected variables are checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from policygen.arch.detours import Detour, Hook
from policygen.elf.file import ElfFile


class Variable(NamedTuple):
    name: str
    extent: range | None  # None for whatever its sites touch


@dataclass(frozen=True)
class Use:
    """An instruction that may touch a variable."""

    site: int
    variable: Variable
    size: int  # of its operand
    loads: bool
    stores: bool
    place: str
    forgets: bool = False
    needs_red_zone: bool = True  # a jump that doesn't can take its target from there


class Initial(NamedTuple):
    """Memory whose content at the start counts as stored."""

    extent: range
    points_to: int | None = None  # in a program that relocates itself later


@dataclass(frozen=True)
class Patches:
    elf: ElfFile
    detours: tuple[Detour, ...]
    uses: tuple[Use, ...] = ()
    hooks: tuple[Hook, ...] = ()
    is_required: bool = True  # else a library that may or may not be there at the start

    @cached_property
    def placed(self) -> frozenset[Use]:
        return frozenset(self.uses)


@dataclass(frozen=True)
class Plan:
    program: Patches
    libraries: tuple[Patches, ...]
    initial: tuple[Initial, ...]
    debug_slot: int | None
    uses_spare_segment: bool


class Covered(NamedTuple):
    name: str
    address: int | None
    size: int | None
    loads: int
    stores: int


@dataclass(frozen=True)
class Protection:
    variables: tuple[Covered, ...]
    left_out: dict[str, int]  # how many function pointers, for each reason
    hook_count: int
    holds_calls: bool
    plan: Plan | None = None  # for the rewriter alone: it is not stored
