"""Tells a file that is gone from one that this user isn't permitted to see."""

import os
import stat
from pathlib import Path


def _is_lookup_denied(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def is_gone(path: Path) -> bool:
    """Unlike `not os.path.exists`, this is false below a directory that the user can't enter."""
    return not os.path.exists(path) and not _is_lookup_denied(path)


def why_unreadable(path: Path) -> str | None:
    """Names the directory or file whose permissions keep this user from reading `path`, if any."""
    if _is_lookup_denied(path):
        parents = Path(os.path.realpath(path)).parents
        closed = next(parent for parent in parents if not _is_lookup_denied(parent))
        return f"you have no permission to enter {closed}"
    try:
        # Opening a FIFO or a device could block, or have side effects.
        if stat.S_ISREG(path.stat().st_mode):
            path.open("rb").close()
    except OSError as error:
        if isinstance(error, PermissionError):
            return f"you have no permission to read {path}"
    return None
