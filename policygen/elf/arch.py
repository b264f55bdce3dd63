"""How ELF files and loaders differ by architecture. Only this module picks the implementation."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias

from policygen.elf.x86_64 import platform

# A set of processor types. glibc's loader chooses among the builds of a library by this type.
Processors: TypeAlias = frozenset[Hashable]


class Platform(Protocol):
    NAME: str  # as messages spell it
    UNAME: str  # as `uname -m` prints it
    MACHINE: int  # e_machine
    RELOCATION_PREFIX: str  # begins the name of each relocation type
    SHT_UNWIND: int  # the section type that .eh_frame may have
    # The dynamic tags for the address and the size of a PLT that the loader may rewrite.
    DT_PLT: int
    DT_PLTSZ: int
    GLIBC_LOADER: Path
    MUSL_PATH_FILE: str
    LD_CACHE_FLAGS: int  # marks this architecture's entries in ld.so.cache

    @property
    def GLIBC_DIRECTORIES(self) -> Sequence[str]:
        """Where glibc's loader looks last, unless a distribution has chosen other places."""

    @property
    def PROCESSORS(self) -> Processors:
        """Every type of processor."""

    def platforms(self) -> Mapping[str, Processors]:
        """Returns each value of $PLATFORM, with the processors that have it."""

    def level_named(self, name: str) -> int | None:
        """Returns the rank of a subdirectory of glibc-hwcaps, or None for an unknown one."""

    def from_level(self, level: int) -> Processors:
        """Returns the processors that have at least this rank."""

    def with_legacy_bits(self, bits: int) -> Processors:
        """Returns the processors that can use an entry of ld.so.cache with these hwcap bits."""

    def subdirectories(
        self, has_levels: bool, has_legacy: bool
    ) -> Sequence[tuple[str, Processors]]:
        """Returns the subdirectories that the loader tries before a directory itself.

        The best comes first, and each has the processors that look in it.
        """


PLATFORM: Platform = platform
