"""Preserves a file's owner, mode, times and extended attributes when asc rewrites it."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asc.store.atomic_files import StagedFile, replace_file, staged
from policygen.errors import AscError

_CAPABILITIES = "security.capability"
# These attributes hold a hash or a signature of the old content.
_CONTENT_BOUND = ("security.ima", "security.evm")


def _attributes(path: Path) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:
        return []


def refuse_privileged(path: Path) -> None:
    """Fails if the program gains privilege when it is executed.

    An unprivileged user who starts such a program would control its verifier's environment.
    """
    mode = path.stat().st_mode
    privileges = {
        "is setuid": mode & stat.S_ISUID,
        "is setgid": mode & stat.S_ISGID,
        "has file capabilities": _CAPABILITIES in _attributes(path),
    }
    for privilege, is_held in privileges.items():
        if is_held:
            raise AscError(
                f"{path} {privilege}, and asc can't harden a program that gains privilege",
                "harden a copy without it, and let the service manager grant what it needs",
            )


def _copy_metadata(source: Path, target: int, replaces: bool) -> Iterator[str]:
    """Copies metadata to the descriptor `target`, and yields a warning for each loss.

    The owner and the times are copied only if `target` replaces `source`.
    """
    status = source.stat()
    if replaces:
        try:
            os.chown(target, status.st_uid, status.st_gid)
        except OSError:
            yield f"{source} now belongs to you, since its owner or group could not be kept"
        if status.st_nlink > 1:
            yield f"{source} has {status.st_nlink - 1} other hard links, which keep the old content"
    for name in _attributes(source):
        try:
            if name in _CONTENT_BOUND:
                yield f"the attribute {name} vouches for the old content, so it was left out"
            else:
                os.setxattr(target, name, os.getxattr(source, name))
        except OSError as error:
            yield f"the attribute {name} could not be kept: {error.strerror}"
    os.chmod(target, stat.S_IMODE(status.st_mode))
    if replaces:
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def staged_like(
    source: Path, output: Path, content: bytes, replaces: bool
) -> Iterator[tuple[StagedFile, list[str]]]:
    """Stages `output` with the metadata of `source`, and yields the file and any warnings."""
    with staged(output, content, 0o700) as file:
        yield file, list(_copy_metadata(source, file.descriptor, replaces))


def write_like(source: Path, output: Path, content: bytes, replaces: bool) -> list[str]:
    """Writes `output` with the metadata of `source`, and returns any warnings."""
    with staged_like(source, output, content, replaces) as (file, warnings):
        file.publish()
    return warnings


def rewrite_text(path: Path, text: str) -> None:
    """Replaces the text of a user's file, and keeps its owner, mode, attributes and symlinks."""
    if not (target := path.resolve()).exists():
        replace_file(target, text.encode(), 0o644)
        return
    with staged_like(target, target, text.encode(), replaces=True) as (file, _):
        # Editors and make must see that the text has changed.
        os.utime(file.descriptor)
        file.publish()
