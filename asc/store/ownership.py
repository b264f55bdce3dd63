"""A store's key vouches for nothing that another user could have put there."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from policygen.errors import AscError

_MAX_SYMLINKS = 40


def _steps(path: Path) -> Iterator[Path]:
    """Each directory, symlink and file that the kernel passes when it looks `path` up."""
    here, pending, links = Path("/"), list(reversed(path.absolute().parts)), 0
    while pending and links <= _MAX_SYMLINKS:
        name = pending.pop()
        yield (step := here.parent if name == ".." else here / name)
        if step.is_symlink():
            pending += reversed(step.readlink().parts)
            links += 1
        else:
            here = step


def alterable_part(path: Path, *, is_original: bool = False) -> Path | None:
    """The first step to `path` that somebody other than root or this user could alter.

    A sticky directory such as /tmp protects its entries. Anyone may move one of root's files to a
    free name there, though, so an original must not lie directly in it.
    """
    owners = {0, os.geteuid()}
    for step in _steps(path):
        status = step.lstat()
        is_directory, is_link = stat.S_ISDIR(status.st_mode), stat.S_ISLNK(status.st_mode)
        is_protected = is_link or (is_directory and status.st_mode & stat.S_ISVTX)
        if status.st_uid not in owners or (status.st_mode & 0o022 and not is_protected):
            return step
        if is_original and not is_directory and step.parent.stat().st_mode & 0o022:
            return step.parent
    return None


def require_roots(path: Path, program: Path) -> None:
    """`path` is the program or one of its libraries. Other users seal only for themselves."""
    if os.geteuid() == 0 and (part := alterable_part(path)):
        raise AscError(
            f"another user could alter {part}, so root doesn't refresh {program}",
            "if you trust it and its libraries, run `asc seal` on it",
        )
