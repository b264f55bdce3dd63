"""Where the loaders look on x86-64."""

from functools import cache
from pathlib import Path

PLATFORM = "x86_64"
LIB_FOLDERS = ("lib/x86_64-linux-gnu", "lib64", "lib")
MUSL_PATH_FILE = "etc/ld-musl-x86_64.path"
LD_CACHE_FLAGS = 0x303  # an ELF library for glibc on x86-64

# Each level needs those before it. The names are /proc/cpuinfo's.
_LEVELS = {
    "x86-64-v2": {"cx16", "lahf_lm", "popcnt", "pni", "sse4_1", "sse4_2", "ssse3"},
    "x86-64-v3": {"avx", "avx2", "bmi1", "bmi2", "f16c", "fma", "abm", "movbe"},
    "x86-64-v4": {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
}


@cache
def hwcaps_folders() -> tuple[str, ...]:
    """The glibc-hwcaps subfolders that this processor can use, best first."""
    try:
        flags = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return ()
    usable: list[str] = []
    for level, needed in _LEVELS.items():
        if not needed <= flags:
            break
        usable.insert(0, f"glibc-hwcaps/{level}")
    return tuple(usable)
