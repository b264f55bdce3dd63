"""The limits of `asc-install --resident-pages`, and what their faults cost."""

from dataclasses import dataclass
from enum import StrEnum

from asc.model.code_pages import Code
from policygen.errors import AscError
from policygen.limits import MIN_RESIDENT_PAGES

_PAGES_PER_INSTRUCTION = 2
_MOST_PAGES = 1 << 20


class Eviction(StrEnum):
    """A pager sees only faults, so it can't know which page was used last."""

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
            if not least <= limit <= _MOST_PAGES:
                raise AscError(
                    f"{limit} is no possible number of resident pages",
                    f"give between {least} and {_MOST_PAGES}, since an instruction may span pages, "
                    "and those that hold data too stay",
                )


def doubling_limits(code: Code) -> tuple[int, ...]:
    """Up to the one that holds all of the code."""
    limits = [MIN_RESIDENT_PAGES + code.mixed_pages]
    while limits[-1] < code.page_count:
        limits.append(min(2 * limits[-1], code.page_count))
    return tuple(limits)


def slowdown(faults: int, native_seconds: float, fault_seconds: float) -> float:
    return 1 + faults * fault_seconds / native_seconds
