"""Staging roots: directories in which packages are built, and whose files count as installed."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from policygen.errors import AscError

_MAX_LINKS = 40
_roots: ContextVar[tuple[Path, ...]] = ContextVar("roots", default=())


@contextmanager
def staging(roots: Sequence[Path]) -> Iterator[None]:
    """Makes these directories the staging roots inside the block."""
    token = _roots.set(tuple(root.resolve() for root in roots))
    try:
        yield
    finally:
        _roots.reset(token)


def installed_path(path: Path) -> Path | None:
    """Returns where a staged file will be installed, or None if it is in no staging root."""
    path = Path(os.path.abspath(path))
    inside = (root for root in _roots.get() if path.is_relative_to(root))
    return next(("/" / path.relative_to(root) for root in inside), None)


def staged_places(path: Path) -> Iterator[Path]:
    """Yields where the path would be in each staging root. Final symlinks stay in that root."""
    for root in _roots.get():
        place = root / (installed_path(path) or path.absolute()).relative_to("/")
        for _ in range(_MAX_LINKS):
            if not os.path.islink(place):
                break
            target = place.readlink()
            place = root / target.relative_to("/") if target.root else place.parent / target
        yield place


def staged_file(path: Path) -> Path:
    """Resolves a path in a staging root as if it were installed, and never to a host's file."""
    for directory in reversed(path.absolute().parents):
        if (root := Path(os.path.realpath(directory))) not in _roots.get():
            continue
        with staging([root]):
            (place,) = staged_places(root / path.absolute().relative_to(directory))
        if not Path(os.path.realpath(place)).is_relative_to(root):
            raise AscError(
                f"{path} leads out of {directory}", "name the file that is in the package"
            )
        return place if os.path.realpath(place) != os.path.realpath(path) else path
    return path


def staged_matches(directory: Path, pattern: str) -> list[Path]:
    """Returns the staged files that match a glob, which is absolute or relative to `directory`."""
    start = Path("/") if pattern.startswith("/") else directory
    return sorted(
        place / match
        for place in staged_places(start)
        for match in glob.glob(pattern.lstrip("/"), root_dir=place, recursive=True)
    )
