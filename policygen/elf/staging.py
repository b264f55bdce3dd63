"""Folders in which packages are being built. Their files count as installed."""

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
    token = _roots.set(tuple(root.resolve() for root in roots))
    try:
        yield
    finally:
        _roots.reset(token)


def installed_path(path: Path) -> Path | None:
    """Where a staged file will be."""
    path = Path(os.path.abspath(path))
    inside = (root for root in _roots.get() if path.is_relative_to(root))
    return next(("/" / path.relative_to(root) for root in inside), None)


def staged_places(path: Path) -> Iterator[Path]:
    """Where it would be in each root, if it exists."""
    for root in _roots.get():
        place = root / (installed_path(path) or path.absolute()).relative_to("/")
        for _ in range(_MAX_LINKS):
            if not os.path.islink(place):
                break
            target = place.readlink()
            place = root / target.relative_to("/") if target.root else place.parent / target
        yield place


def staged_file(path: Path) -> Path:
    """What a path into a root will lead to once it is installed, and never a file of the host."""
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
    """Of a pattern that is absolute, or counts from `directory`."""
    start = Path("/") if pattern.startswith("/") else directory
    return sorted(
        place / match
        for place in staged_places(start)
        for match in glob.glob(pattern.lstrip("/"), root_dir=place, recursive=True)
    )
