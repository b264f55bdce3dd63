"""What a policy says about encryption."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Extent: TypeAlias = tuple[int, int]  # addresses: the first, and the one after the last


class Page(NamedTuple):
    """A page that has encrypted bytes."""

    address: int
    pieces: tuple[range, ...]
    is_executable: bool
    has_code: bool
    has_data: bool  # or anything else that the kernel may be asked to read
    has_clear_code: bool


@dataclass(frozen=True)
class Encryption:
    resident_pages: int  # or zero, for no limit
    code_pages: int = 0
    mixed_pages: int = 0  # code pages that also hold data, and so are never evicted
    data_pages: int = 0
    clear_code: tuple[Extent, ...] = ()
    clear_data: tuple[Extent, ...] = ()  # read-only data, besides the loader's tables
    pages: tuple[Page, ...] = ()  # only the installer needs these, so they are not stored
