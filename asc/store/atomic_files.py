"""Writes files atomically, so that a failure neither loses the old file nor leaves a new one."""

import contextlib
import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from policygen.errors import AscError
from rewriter.preamble import store_named_by

_PREFIX = ".asc-staged-"
# Version 0.1.0 named its temporary files like this. A user's file can match the pattern too.
_OLD_NAMES = ".asc-" + "[a-z0-9_]" * 8
_REMEDIES = {
    "No space left on device": "free some space, or write elsewhere",
    "Disk quota exceeded": "free some space, or write elsewhere",
    "No such file or directory": "create its directory first",
}


def write_failure(path: Path, error: OSError) -> AscError:
    cause = error.strerror or str(error)
    return AscError(
        f"can't write {path}: {cause}", _REMEDIES.get(cause, "choose a place that you can write")
    )


def _temporary_name(directory: Path) -> Path:
    return directory / f"{_PREFIX}{secrets.token_hex(8)}"


def _open_and_lock(path: Path, stack: ExitStack) -> int:
    """Opens a temporary file or directory, and locks it to show that it is still in use."""
    descriptor = os.open(path, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _remove_if_abandoned(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if (status := os.fstat(descriptor)).st_uid == os.geteuid() and stat.S_ISDIR(status.st_mode):
            shutil.rmtree(path)
        else:
            path.unlink()
    finally:
        os.close(descriptor)


def remove_leftovers(directory: Path, is_in_store: bool = False) -> None:
    """Removes the temporary files that killed processes have left in `directory`."""
    for path in directory.glob(".asc-*"):
        with contextlib.suppress(OSError):
            if path.name.startswith(_PREFIX) or (
                path.match(_OLD_NAMES) and (is_in_store or store_named_by(path))
            ):
                _remove_if_abandoned(path)


class StagedFile:
    """A temporary file with the new content of `target`.

    It is created with O_TMPFILE where possible, so it vanishes if this process is killed.
    """

    def __init__(self, target: Path, content: bytes, stack: ExitStack) -> None:
        self._target, self._name = target, _temporary_name(target.parent)
        stack.callback(self._name.unlink, missing_ok=True)
        try:
            writing = self._create(target.parent, os.O_TMPFILE, stack)
        except OSError:
            # NFS has no O_TMPFILE, and a package's build may have no /proc.
            writing = self._create(self._name, os.O_CREAT | os.O_EXCL, stack)
        # Only the read-only descriptor stays open, because executing a file that is open for
        # writing fails with ETXTBSY.
        with open(writing, "wb") as stream:
            stream.write(content)

    def _create(self, location: Path, flags: int, stack: ExitStack) -> int:
        self._is_named = location == self._name
        writing = os.open(location, flags | os.O_WRONLY, 0o600)
        try:
            self.descriptor = _open_and_lock(self._path_of(writing), stack)
            if not os.path.sameopenfile(writing, self.descriptor):
                raise FileExistsError("another process has replaced its temporary file")
        except OSError:
            os.close(writing)
            raise
        return writing

    def _path_of(self, descriptor: int) -> Path:
        return self._name if self._is_named else Path(f"/proc/self/fd/{descriptor}")

    @property
    def path(self) -> Path:
        """A path that opens the file in this process, and in a child that inherits `descriptor`."""
        return self._path_of(self.descriptor)

    def link(self, name: Path) -> None:
        """Gives the file this name, or raises FileExistsError if the name is taken."""
        # Without `src_dir_fd`, Python calls link(2), which doesn't follow the symlink in /proc.
        os.link(self.path.absolute(), name, src_dir_fd=self.descriptor)

    def named(self) -> Path:
        """Gives the file a temporary name beside its target, and returns that name."""
        if not self._is_named:
            self.link(self._name)
            self._is_named = True
        return self._name

    def publish(self) -> None:
        """Renames the file over its target."""
        self.named().replace(self._target)


@contextmanager
def staged(path: Path, content: bytes, mode: int) -> Iterator[StagedFile]:
    """Yields a complete file beside `path`, which vanishes unless the caller publishes it."""
    try:
        with ExitStack() as stack:
            remove_leftovers(path.parent)
            file = StagedFile(path, content, stack)
            os.fchmod(file.descriptor, mode)
            os.fsync(file.descriptor)
            yield file
    except OSError as error:
        raise write_failure(path, error) from error


@contextmanager
def scratch_directory(parent: Path) -> Iterator[Path]:
    """Yields a temporary directory in `parent`.

    If this process is killed, the next one that writes in `parent` removes the directory.
    """
    remove_leftovers(parent)
    (directory := _temporary_name(parent)).mkdir(mode=0o700)
    with ExitStack() as stack:
        _open_and_lock(directory, stack)
        stack.callback(shutil.rmtree, directory)
        yield directory


def replace_file(path: Path, content: bytes, mode: int) -> None:
    with staged(path, content, mode) as file:
        file.publish()


def numbered_name(path: Path) -> Path:
    """Returns the first free backup name for `path`, in the style of `cp --backup=numbered`."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def replace_with_link(path: Path, target: Path) -> None:
    """Atomically replaces `path` with a hard link to `target`."""
    temporary = _temporary_name(path.parent)
    try:
        temporary.hardlink_to(target)
        temporary.replace(path)
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        temporary.unlink(missing_ok=True)


def sync_directory(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
