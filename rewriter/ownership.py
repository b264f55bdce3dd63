"""Root's key vouches for nothing that another user could have put there."""

import os
import stat
from pathlib import Path

from policygen.errors import AscError


def _is_roots_alone(part: Path) -> bool:
    status = part.lstat()
    is_sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
    return status.st_uid == 0 and bool(part.is_symlink() or is_sticky or not status.st_mode & 0o022)


def require_roots(path: Path, program: Path) -> None:
    """`path` is the program or one of its libraries. Other users seal only for themselves."""
    if os.geteuid() != 0:
        return
    for name in (path, path.resolve()):
        for part in (*reversed(name.parents), name):
            if not _is_roots_alone(part):
                raise AscError(
                    f"another user could alter {part}, so root doesn't refresh {program}",
                    "if you trust it and its libraries, run `asc seal` on it",
                )
