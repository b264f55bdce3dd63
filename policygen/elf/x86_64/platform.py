"""Implements the `Platform` of policygen.elf.arch, whose docstrings describe each function."""

from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple, TypeAlias

NAME, UNAME = "x86-64", "x86_64"
MACHINE = 62
RELOCATION_PREFIX = "X86_64_"
SHT_UNWIND = 0x70000001
DT_PLT, DT_PLTSZ = 0x70000000, 0x70000001
GLIBC_LOADER = Path("/lib64/ld-linux-x86-64.so.2")
GLIBC_DIRECTORIES = ("/lib64", "/usr/lib64")  # unless a distribution has chosen others
MUSL_PATH_FILE = "etc/ld-musl-x86_64.path"
LD_CACHE_FLAGS = 0x303  # an ELF library for glibc on x86-64

_LEVELS = {"x86-64-v4": 4, "x86-64-v3": 3, "x86-64-v2": 2}
# These map each name to its hwcap bit in an entry of ld.so.cache.
_PLATFORMS = {"x86_64": 0, "haswell": 1 << 50, "xeon_phi": 1 << 51}
_CAPABILITIES = {"avx512_1": 1 << 2, "x86_64": 1 << 1}
_TLS_BIT = 1 << 63


class Processor(NamedTuple):
    """The features of a processor as glibc sees them. A tunable can hide any of them."""

    level: int
    platform: str
    capabilities: tuple[str, ...]


Processors: TypeAlias = frozenset[Processor]

_CAPABILITY_SETS = [
    tuple(filter(None, names)) for names in product(*((name, "") for name in _CAPABILITIES))
]
PROCESSORS: Processors = frozenset(
    Processor(*features) for features in product(range(1, 5), _PLATFORMS, _CAPABILITY_SETS)
)


def platforms() -> dict[str, Processors]:
    """Returns each value of $PLATFORM, with the processors that have it."""
    return {name: frozenset(p for p in PROCESSORS if p.platform == name) for name in _PLATFORMS}


def from_level(level: int) -> Processors:
    return frozenset(p for p in PROCESSORS if p.level >= level)


def level_named(name: str) -> int | None:
    return _LEVELS.get(name)


def with_legacy_bits(bits: int) -> Processors:
    """Returns the processors that can use an entry of ld.so.cache from a legacy subdirectory."""

    def own_bits(processor: Processor) -> int:
        capabilities = sum(_CAPABILITIES[name] for name in processor.capabilities)
        return _TLS_BIT | _PLATFORMS[processor.platform] | capabilities

    return frozenset(p for p in PROCESSORS if not bits & ~own_bits(p))


@cache
def _legacy_subdirectories() -> list[tuple[str, Processors]]:
    found = []
    for tls, platform, names in product(("tls", ""), (*_PLATFORMS, ""), _CAPABILITY_SETS):
        if path := "/".join(filter(None, (tls, platform, *names))):
            users = (p for p in PROCESSORS if set(names) <= set(p.capabilities))
            found.append((path, frozenset(p for p in users if platform in ("", p.platform))))
    return found


def subdirectories(has_levels: bool, has_legacy: bool) -> list[tuple[str, Processors]]:
    """Returns the subdirectories to try, best first, with the processors that look in each."""
    levels = [(f"glibc-hwcaps/{name}", from_level(level)) for name, level in _LEVELS.items()]
    return (levels if has_levels else []) + (_legacy_subdirectories() if has_legacy else [])
