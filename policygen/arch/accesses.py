"""Records that describe the loads and stores of a program's global variables."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Operand(NamedTuple):
    """What an instruction does with its memory operand."""

    size: int
    loads: bool
    stores: bool
    is_recordable: bool  # a stub can compute the operand's address and size


class SearchLimits(NamedTuple):
    """How far a pointer is followed. Beyond `depth` or `steps`, it counts as escaped."""

    depth: int  # in nested calls
    steps: int
    steps_once_escaped: int  # the lower limit that applies once an escape has been found


DEEP_SEARCH = SearchLimits(3, 20_000, 20_000)
# This is cheap enough for every pointer in a program, since it gives up soon after an escape.
QUICK_SEARCH = SearchLimits(3, 1_000, 100)
LOCAL_SEARCH = SearchLimits(0, 30, 30)


class MemoryAccess(NamedTuple):
    """One instruction that loads or stores global data."""

    address: int | None  # None if the address is not always the same
    site: int
    operand: Operand
    origin: int  # the constant address from which the code computes `address`

    @property
    def is_indexed_store(self) -> bool:
        return self.address is None and self.operand.stores


class Escape(NamedTuple):
    """An instruction beyond which a pointer to `origin` can't be followed."""

    origin: int
    site: int
    # No code accesses the byte at `origin`, so the pointer may only mark the end of earlier data.
    may_be_an_end: bool


@dataclass
class ExtentUses:
    """All that the code does with one range of addresses."""

    accesses: list[MemoryAccess] = field(default_factory=list)
    escapes: list[Escape] = field(default_factory=list)
