"""Describes the limits of `asc-install --resident-pages` to simulate, and their cost."""

from dataclasses import dataclass
from enum import StrEnum

from asc.model.code_pages import Code
from policygen.errors import AscError
from policygen.limits import MIN_RESIDENT_PAGES

_PAGES_PER_INSTRUCTION = 2
_MAX_PAGES = 1 << 20


class Eviction(StrEnum):
    """asc's pager uses FIFO, since it sees only faults. LRU is simulated for comparison."""

    FIFO = "fifo"
    LRU = "lru"


@dataclass(frozen=True)
class Paging:
    code: Code
    limits: tuple[int, ...]
    eviction: Eviction = Eviction.FIFO

    def __post_init__(self) -> None:
        least = _PAGES_PER_INSTRUCTION + self.code.mixed_pages
        for limit in self.limits:
            if not least <= limit <= _MAX_PAGES:
                raise AscError(
                    f"{limit} is not a possible number of resident pages",
                    f"give between {least} and {_MAX_PAGES}, since an instruction may span pages, "
                    "and pages that also hold data stay resident",
                )


def doubling_limits(code: Code) -> tuple[int, ...]:
    """Returns limits that double, up to the one that holds all of the code."""
    limits = [MIN_RESIDENT_PAGES + code.mixed_pages]
    while limits[-1] < code.page_count:
        limits.append(min(2 * limits[-1], code.page_count))
    return tuple(limits)


def slowdown(faults: int, native_seconds: float, fault_seconds: float) -> float:
    return 1 + faults * fault_seconds / native_seconds
