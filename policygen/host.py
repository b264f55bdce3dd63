"""Facts about the machine that asc runs on."""

import ctypes
import platform
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_MAX_SYMLINKS = 40
_LANDLOCK_CREATE_RULESET = 444  # This call has the same number on every architecture.
_ASK_FOR_VERSION = 1


def kernel_version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", platform.release())[:2]))


@cache
def landlock_abi() -> int:
    """Returns the version of this kernel's Landlock, or zero if it has none."""
    words = (_LANDLOCK_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION)
    return max(int(ctypes.CDLL(None).syscall(*map(ctypes.c_long, words))), 0)


def lookup_steps(path: Path) -> Iterator[Path]:
    """Yields each directory, symlink and file that the kernel visits when it resolves `path`."""
    here, pending, links = Path("/"), list(reversed(path.absolute().parts)), 0
    while pending and links <= _MAX_SYMLINKS:
        name = pending.pop()
        yield (step := here.parent if name == ".." else here / name)
        if step.is_symlink():
            pending += reversed(step.readlink().parts)
            links += 1
        else:
            here = step
