"""Holds and validates the sizes of a simulated machine's memories, in bytes."""

from dataclasses import dataclass

from policygen.errors import AscError

KIB = 1024
MIB = 1024 * KIB
_MAX_PAGES = 1 << 30
_MAX_FAST_MEMORY = 1024 * MIB


@dataclass(frozen=True)
class Geometry:
    """The fast memory is a cache under the VM scheme, and a scratchpad of pages under PM."""

    fast_memory: int
    line_size: int
    ways: int
    page_size: int
    memory: int

    def __post_init__(self) -> None:
        if self.page_size.bit_count() != 1 or self.page_size < self.line_size:
            raise AscError(
                f"a page can't have {self.page_size} bytes",
                f"give a power of two, and at least a cache line's {self.line_size}",
            )
        least = max(self.page_size, self.line_size * self.ways)
        if not least <= self.fast_memory <= _MAX_FAST_MEMORY:
            raise AscError(
                f"the fast memory can't have {self.fast_memory} bytes",
                f"give between {least}, for one page and one set of lines, and 1G",
            )
        if not 1 <= self.memory_pages <= _MAX_PAGES:
            raise AscError(
                f"main memory can't have {self.memory} bytes",
                f"give room for between 1 and {_MAX_PAGES} pages of {self.page_size}",
            )

    @property
    def sets(self) -> int:
        return self.fast_memory // (self.line_size * self.ways)

    @property
    def scratchpad_pages(self) -> int:
        return self.fast_memory // self.page_size

    @property
    def memory_pages(self) -> int:
        return self.memory // self.page_size
