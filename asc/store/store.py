"""Lays out, creates and locks a store: its key, helper programs, caches and log."""

import contextlib
import fcntl
import hashlib
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from asc.store.atomic_files import replace_file, staged, sync_directory, write_failure
from asc.store.locations import SYSTEM_STORE, cache_of, default_store
from policygen.errors import AscError
from rewriter.format import KEY_SIZE, MAX_TABLE_SIZE, RETIRING_KEY_NAME, SEALS_NAME, STORE_PATH_SIZE
from rewriter.keys import Keys
from rewriter.native import HELPERS, helper_path, tracer_path, verifier_path

# The verifier caches a file's digest only if the file's last change is at least this many seconds
# old.
CLOCK_TICK = 0.011


def make_directories(path: Path) -> None:
    """Works like `mkdir -p` with mode 0755, whatever the umask is.

    A loose umask would make the store untrusted, and a tight one would lock other users out.
    """
    if not path.exists():
        make_directories(path.parent)
        with contextlib.suppress(FileExistsError):
            path.mkdir(mode=0o700)
            path.chmod(0o755)


def _check_executable(path: Path) -> None:
    if not path.is_file():
        raise AscError(f"{path} is missing", "`asc refresh` or any asc-install restores it")
    if not os.access(path, os.X_OK):
        raise AscError(
            f"{path} can't be executed",
            "give it mode 0755, or set ASC_HOME to a file system that is not mounted noexec",
        )


@dataclass(frozen=True)
class Store:
    path: Path

    @staticmethod
    def default() -> "Store":
        return Store(default_store())

    @property
    def verifier(self) -> Path:
        return self.path / "asc-verifier"

    @property
    def tracer(self) -> Path:
        return self.path / "asc-tracer"

    @property
    def facts(self) -> Path:
        return cache_of(self.path)

    @property
    def ghidra(self) -> Path:
        return self.path / "ghidra"

    @property
    def seals(self) -> Path:
        return self.path / SEALS_NAME

    @property
    def programs(self) -> Path:
        return self.path / "programs"

    @property
    def previous(self) -> Path:
        """The directory with backups of the files that asc has replaced. asc never reads them."""
        return self.path / "previous"

    @property
    def key(self) -> Path:
        return self.path / "key"

    @property
    def public_key(self) -> Path:
        return self.path / "key.pub"

    @property
    def has_had_key(self) -> bool:
        return self.public_key.exists() or any(self.programs.glob("*.json"))

    @property
    def has_lost_key(self) -> bool:
        # The key is tested last, because a concurrent first install creates it before the other
        # files.
        return self.has_had_key and not self.key.exists()

    @property
    def retiring_key(self) -> Path:
        """The old public key, whose seals stay valid until a rotation has ended."""
        return self.path / RETIRING_KEY_NAME

    def later_seal(self, name: str) -> bytes | None:
        """Returns the seal for the table `name`, if there is one.

        The read is bounded, because an untrusted file can name any directory as its store.
        """
        if not os.path.isfile(seal := self.seals / name):
            return None
        with seal.open("rb") as stream:
            return stream.read(MAX_TABLE_SIZE)

    def keep_previous(self, name: str, file: Path) -> Path:
        """Copies a file that is about to be replaced, and returns the copy's path."""
        content = file.read_bytes()
        copy = self.previous / f"{name[:60]}.{hashlib.blake2b(content, digest_size=6).hexdigest()}"
        self.previous.mkdir(mode=0o700, exist_ok=True)
        replace_file(copy, content, file.stat().st_mode & 0o755)
        sync_directory(self.previous)
        return copy

    def check_trust(self) -> None:
        """Fails if another user could alter the store.

        The runtime makes the same test at each start. Making it here too keeps an install from
        writing a program that can't start.
        """
        owners = {0, os.geteuid(), Path("/proc").stat().st_uid}
        directories = list(reversed(self.path.parents))
        contents = (self.verifier, self.tracer, self.key, self.seals, self.programs)
        for part in (*directories, self.path, *contents, self.facts.resolve()):
            if not os.path.lexists(part):
                continue
            status = part.lstat()
            is_shared = status.st_mode & 0o022
            is_sticky = part in directories and status.st_mode & stat.S_ISVTX
            if status.st_uid not in owners or (is_shared and not is_sticky):
                raise AscError(
                    f"another user could alter {part}, so the store can't be trusted",
                    "it must be no symlink, belong to root or to you, and be writable by its "
                    "owner only",
                )
            if is_shared:
                owners = {0, os.geteuid()}

    def check_verifier(self) -> None:
        self.check_trust()
        _check_executable(self.verifier)
        # The verifier of asc 0.1.0 is its own tracer, so a store that still has it needs no other.
        if self.tracer.name.encode() in self.verifier.read_bytes():
            _check_executable(self.tracer)

    def check_length(self) -> None:
        if len(os.fsencode(self.path)) >= STORE_PATH_SIZE:
            raise AscError(
                f"the store's path is longer than {STORE_PATH_SIZE - 1} bytes", "shorten ASC_HOME"
            )

    def is_open_to_all(self) -> bool:
        return all(part.stat().st_mode & stat.S_IXOTH for part in (self.path, *self.path.parents))

    def prepare(self, helpers: Iterable[str] = ()) -> Keys:
        """Creates whatever is missing. Several installs may do so at once."""
        with self.locked(fcntl.LOCK_SH) as keys:
            self.add_helpers(helpers)
            return keys

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = write_failure(self.path, error).cause
            raise AscError(cause, "set ASC_HOME to a directory that you can write") from error

    @contextlib.contextmanager
    def lock(self, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
        """Takes the store's lock.

        Installs share the lock, and commands that make later seals hold it exclusively. A starting
        program doesn't take it.
        """
        self.check_length()
        with self._writing():
            self.check_trust()
            make_directories(self.path)
            lock = os.open(self.path / "lock", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, kind)
            yield
        finally:
            os.close(lock)

    @contextlib.contextmanager
    def locked(self, kind: int = fcntl.LOCK_EX) -> Iterator[Keys]:
        """Takes the lock, creates whatever is missing, and yields the keys."""
        with self.lock(kind):
            with self._writing():
                keys = self.populate()
            self.check_verifier()
            yield keys

    def populate(self) -> Keys:
        """Creates or updates the key and the helper programs. The caller must hold the lock."""
        keys = self._keys()
        self._write_if_different(self.public_key, keys.public, 0o644)
        self._update_helpers()
        return keys

    def prepare_without_key(self) -> None:
        """Creates only what an unsealed program needs to start."""
        with self.lock(), self._writing():
            self._update_helpers()

    def _update_helpers(self) -> None:
        # The tracer comes first, so that no start finds a verifier that lacks its tracer.
        self._write_if_different(self.tracer, tracer_path().read_bytes(), 0o755)
        self._write_if_different(self.verifier, verifier_path().read_bytes(), 0o755)
        for name in HELPERS:
            # If asc was built without this helper, it can still serve the programs that don't need
            # it.
            with contextlib.suppress(AscError):
                self.add_helpers([name] if (self.path / name).exists() else [])
        # Under Landlock, a hardened child can read only what existed at its ancestor's start.
        make_directories(self.seals)
        if not (digests := self.path / "digests").exists():
            replace_file(digests, b"", 0o644)

    def add_helpers(self, names: Iterable[str]) -> None:
        for name in names:
            self._write_if_different(self.path / name, helper_path(name).read_bytes(), 0o755)

    def make_key(self) -> None:
        # Unlike rename(2), link(2) never replaces a key that a concurrent install has just made.
        with (
            staged(self.key, secrets.token_bytes(KEY_SIZE), 0o600) as file,
            contextlib.suppress(FileExistsError),
        ):
            file.link(self.key)
        sync_directory(self.path)

    def _keys(self) -> Keys:
        path = self.key
        if self.has_lost_key:
            raise AscError(f"{path} is missing", "restore it, or run `asc rekey`")
        if not path.exists():
            self.make_key()
        if path.stat().st_mode & 0o077:
            raise AscError(
                f"other users can read {path}, and so forge seals",
                "`chmod 600` it, and run `asc rekey` if anybody may have",
            )
        secret = path.read_bytes()
        if len(secret) != KEY_SIZE:
            raise AscError(f"{path} is damaged", "restore it, or delete it and run `asc rekey`")
        return Keys(secret)

    @staticmethod
    def _write_if_different(path: Path, content: bytes, mode: int) -> None:
        if (
            not path.exists()
            or stat.S_IMODE(path.stat().st_mode) != mode
            or path.read_bytes() != content
        ):
            replace_file(path, content, mode)


def visible_stores() -> list[Store]:
    """Returns the user's store and, unless ASC_HOME is set, root's.

    Anyone may run root's programs.
    """
    others = [] if os.environ.get("ASC_HOME") else [Store(SYSTEM_STORE)]
    return list(dict.fromkeys([Store.default(), *others]))
