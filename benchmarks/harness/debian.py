"""Finds the Debian programs that the benchmarks and the tests harden."""

import os
import shutil
from pathlib import Path

_UNPACKED = Path(__file__).parents[2] / "build/debian"


def debian_program(name: str) -> Path:
    """Looks in the packages that `make` has unpacked, and then on the system."""
    directories = ("usr/sbin", "usr/bin", "bin")
    search = os.pathsep.join(str(root / f) for root in (_UNPACKED, Path("/")) for f in directories)
    # redis-server is the same file as redis-check-rdb, and installing its own package would start a
    # service.
    found = shutil.which("redis-check-rdb" if name == "redis-server" else name, path=search)
    if not found:
        raise FileNotFoundError(f"{name} is not installed")
    return Path(found)
