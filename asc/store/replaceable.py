"""Lets a command overwrite only its own kind of output, so that a mistyped path loses no data."""

import os
from collections.abc import Callable
from pathlib import Path

from policygen.errors import AscError

_HEAD_SIZE = 1 << 16


def signature_check(*signatures: bytes) -> Callable[[Path], bool]:
    """Returns a test for files that start with the first signature, and soon have the others."""

    def recognises(path: Path) -> bool:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_SIZE)
        return head.lstrip().startswith(signatures[0]) and all(
            signature in head for signature in signatures
        )

    return recognises


def check_replaceable(
    path: Path, kind: str, is_of_kind: Callable[[Path], object], option: str
) -> None:
    """Fails unless `path` is absent, of the expected kind, or empty, as `mktemp` leaves it."""
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise AscError(f"{path} exists and is not a regular file", f"name a file with {option}")
    if path.stat().st_size and not is_of_kind(path):
        raise AscError(
            f"{path} exists, and is not a {kind}", f"name another file with {option}, or remove it"
        )
