"""Writing a file so that a failure leaves nothing behind, and loses nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from policygen.errors import AscError

_STAGED = ".asc-"
_REMEDIES = {
    "No space left on device": "free some space, or write elsewhere",
    "Disk quota exceeded": "free some space, or write elsewhere",
    "No such file or directory": "create its folder first",
}


def write_failure(path: Path, error: OSError) -> AscError:
    cause = error.strerror or str(error)
    return AscError(
        f"can't write {path}: {cause}", _REMEDIES.get(cause, "choose a place that you can write")
    )


@contextmanager
def staged(path: Path, content: bytes, mode: int) -> Iterator[Path]:
    """Yields a temporary file beside `path`, for the caller to rename or to link."""
    temporary = None
    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=_STAGED)
        temporary = Path(name)
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        yield temporary
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        if temporary:
            temporary.unlink(missing_ok=True)


def remove_leftovers(folder: Path) -> None:
    """Of a process that was killed. No other may be writing there."""
    for path in folder.glob(f"{_STAGED}*"):
        path.unlink()


def replace_file(path: Path, content: bytes, mode: int) -> None:
    with staged(path, content, mode) as temporary:
        temporary.replace(path)


def replace_with_link(path: Path, target: Path) -> None:
    with staged(path, b"", 0o600) as temporary:
        temporary.unlink()
        temporary.hardlink_to(target)
        temporary.replace(path)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
