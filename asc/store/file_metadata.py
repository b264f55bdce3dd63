"""What a file has besides its content: owner, mode, times, attributes and other names."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asc.store.atomic_files import StagedFile, replace_file, staged
from policygen.errors import AscError

# These vouch for the old content, or grant privilege.
_CAPABILITIES = "security.capability"
_CONTENT_BOUND = ("security.ima", "security.evm")


def _attributes(path: Path) -> list[str]:
    try:
        return os.listxattr(path)
    except OSError:
        return []


def refuse_privileged(path: Path) -> None:
    """Whoever starts such a program would also choose how far its verifier is trusted."""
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


def _copy_identity(source: Path, target: int, replaces: bool) -> Iterator[str]:
    """Yields a warning for each thing that can't be kept. A copy belongs to whoever makes it."""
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
    """Stages `output` with the identity of `source`. It yields warnings too."""
    with staged(output, content, 0o700) as file:
        yield file, list(_copy_identity(source, file.descriptor, replaces))


def write_like(source: Path, output: Path, content: bytes, replaces: bool) -> list[str]:
    with staged_like(source, output, content, replaces) as (file, warnings):
        file.publish()
    return warnings


def rewrite_text(path: Path, text: str) -> None:
    """Writes a file that people edit. It keeps its owner, mode, attributes and symlinks."""
    if not (target := path.resolve()).exists():
        replace_file(target, text.encode(), 0o644)
        return
    with staged_like(target, target, text.encode(), replaces=True) as (file, _):
        # Editors and make must see that the text has changed.
        os.utime(file.descriptor)
        file.publish()
