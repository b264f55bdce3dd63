"""The limits of `asc-install --resident-pages`, and what their faults cost."""

from dataclasses import dataclass
from enum import StrEnum

from asc.modelling.code_x86_64 import Code
from policygen.elf.file import MAX_CODE_SIZE, PAGE_SIZE
from policygen.errors import AscError

# An instruction may lie on two pages.
LEAST_LIMIT = 2
_MOST_PAGES = MAX_CODE_SIZE // PAGE_SIZE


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
        for limit in self.limits:
            if not LEAST_LIMIT <= limit <= _MOST_PAGES:
                raise AscError(
                    f"{limit} is no possible number of resident pages",
                    f"give between {LEAST_LIMIT}, since an instruction may span pages, "
                    f"and {_MOST_PAGES}",
                )


def doubling_limits(code: Code) -> tuple[int, ...]:
    """Up to the one that holds all of the code."""
    powers = range(1, (code.page_count - 1).bit_length())
    return (*(1 << power for power in powers), max(code.page_count, LEAST_LIMIT))


def slowdown(faults: int, native_seconds: float, fault_seconds: float) -> float:
    return 1 + faults * fault_seconds / native_seconds
