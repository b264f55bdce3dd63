"""The loads and stores of a program's global variables."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Operand(NamedTuple):
    """What an instruction does with the memory that it names."""

    size: int
    loads: bool
    stores: bool
    is_recordable: bool  # a stub can work out which bytes these are


class SearchLimits(NamedTuple):
    """How far a pointer is followed. Beyond `depth` or `steps`, it counts as escaped."""

    depth: int  # in calls
    steps: int
    steps_once_escaped: int


DEEP_SEARCH = SearchLimits(3, 20_000, 20_000)
# For every pointer of a program, where one that escapes is of no more interest.
QUICK_SEARCH = SearchLimits(3, 1_000, 100)
LOCAL_SEARCH = SearchLimits(0, 30, 30)


class MemoryAccess(NamedTuple):
    address: int | None  # None if it varies
    site: int
    operand: Operand
    origin: int  # the address that the code names, and goes on from

    @property
    def is_indexed_store(self) -> bool:
        return self.address is None and self.operand.stores


class Escape(NamedTuple):
    origin: int
    site: int
    may_be_an_end: bool  # of the data before it; no code looks at what lies there


@dataclass
class ExtentUses:
    accesses: list[MemoryAccess] = field(default_factory=list)
    escapes: list[Escape] = field(default_factory=list)
