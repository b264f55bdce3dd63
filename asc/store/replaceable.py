"""A command's output replaces only a file of its own kind, so a slip of the hand loses nothing."""

import os
from collections.abc import Callable
from pathlib import Path

from policygen.errors import AscError

_HEAD_SIZE = 1 << 16


def has_mark(*marks: bytes) -> Callable[[Path], bool]:
    """Recognises the files that start with the first mark, and have the others near the start."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_SIZE)
        return head.lstrip().startswith(marks[0]) and all(mark in head for mark in marks)

    return recognises


def check_replaceable(
    path: Path, kind: str, is_of_kind: Callable[[Path], object], option: str
) -> None:
    """An empty file, as `mktemp` makes one, has nothing to lose."""
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise AscError(f"{path} exists and is not a regular file", f"name a file with {option}")
    if path.stat().st_size and not is_of_kind(path):
        raise AscError(
            f"{path} exists, and is no {kind}", f"name another file with {option}, or remove it"
        )
