"""What a policy says about protected variables, and the patches that the rewriter must make."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from policygen.arch.detours import Detour, Hook
from policygen.elf.file import ElfFile


class Variable(NamedTuple):
    name: str
    extent: range | None  # None if it is whatever memory its sites access


@dataclass(frozen=True)
class Use:
    """An instruction that may access a protected variable."""

    site: int
    variable: Variable
    size: int  # of its operand
    loads: bool
    stores: bool
    place: str
    forgets: bool = False
    # If this is false, the stub of an indirect jump may keep the target below the stack pointer.
    needs_red_zone: bool = True


class Initial(NamedTuple):
    """Memory whose content at the program's start counts as legitimately stored."""

    extent: range
    points_to: int | None = None  # the word's target, in a program that relocates itself later


@dataclass(frozen=True)
class Patches:
    """The changes to one file."""

    elf: ElfFile
    detours: tuple[Detour, ...]
    uses: tuple[Use, ...] = ()
    hooks: tuple[Hook, ...] = ()
    is_required: bool = True  # false for a library that may be absent at the start

    @cached_property
    def placed(self) -> frozenset[Use]:
        return frozenset(self.uses)


@dataclass(frozen=True)
class Plan:
    """All that the rewriter must patch and store for the protected variables."""

    program: Patches
    libraries: tuple[Patches, ...]
    initial: tuple[Initial, ...]
    debug_slot: int | None
    uses_spare_segment: bool


class Covered(NamedTuple):
    """A protected variable, with the number of instructions that load and store it."""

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
    plan: Plan | None = None  # only the rewriter needs this, so it is not stored
