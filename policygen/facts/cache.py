"""Facts by file content, so that each library is analysed once."""

import contextlib
import hashlib
import os
import pickle
import tempfile
import time
from functools import cache
from pathlib import Path

from policygen.elf.file import ElfFile
from policygen.facts import Facts
from policygen.facts.extract import extract_facts

MAX_CACHE_SIZE = 512 << 20
_LONGEST_WRITE = 3600  # in seconds


@cache
def _engine_version() -> bytes:
    """Any change to the analysis retires all that it has cached."""
    package = Path(__file__).parents[1]
    sources = sorted(file for pattern in ("*.py", "*.txt") for file in package.rglob(pattern))
    return hashlib.blake2b(b"".join(source.read_bytes() for source in sources)).digest()


class FactCache:
    """Entries are pickles, so the folder must be as trusted as the store, where it belongs."""

    def __init__(self, directory: Path, secret: ElfFile | None = None) -> None:
        """Nothing about the `secret` file is written."""
        self._directory, self._secret = directory, secret
        self._in_use: list[tuple[Path, Facts, int]] = []  # with the number of summaries they had

    def entry_for(self, elf: ElfFile) -> Path:
        name = hashlib.blake2b(elf.data, key=_engine_version(), digest_size=20).hexdigest()
        return self._directory / name

    def facts_of(self, elf: ElfFile) -> Facts:
        if elf is self._secret:
            return self._extract(elf)
        entry = self.entry_for(elf)
        if not (facts := _read(entry)):
            _try_to_write(entry, facts := self._extract(elf))
        self._in_use.append((entry, facts, len(facts.summaries)))
        return facts

    def _extract(self, elf: ElfFile) -> Facts:
        return extract_facts(elf)

    def keep_summaries(self) -> None:
        for entry, facts, count in self._in_use:
            if len(facts.summaries) > count:
                _try_to_write(entry, facts)
        self._in_use.clear()

    def prune(self) -> None:
        """Drops the least recently used entries beyond the size limit, and what a kill left."""
        with contextlib.suppress(OSError):
            entries = [(entry.stat(), entry) for entry in self._directory.iterdir()]
            total = 0
            for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
                total += status.st_size
                is_old = status.st_mtime < time.time() - _LONGEST_WRITE
                if total > MAX_CACHE_SIZE or (is_old and entry.name.startswith("tmp")):
                    entry.unlink()


def _read(entry: Path) -> Facts | None:
    try:
        checksum, content = (data := entry.read_bytes())[:16], data[16:]
        entry.touch()
    except OSError:
        return None
    facts = pickle.loads(content) if checksum == _checksum(content) else None
    return facts if isinstance(facts, Facts) else None


def _try_to_write(entry: Path, facts: Facts) -> None:
    # A full disk costs the next install some time, and this one nothing.
    with contextlib.suppress(OSError):
        _write(entry, facts)


def _write(entry: Path, facts: Facts) -> None:
    content = pickle.dumps(facts, pickle.HIGHEST_PROTOCOL)
    entry.parent.mkdir(mode=0o700, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=entry.parent)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(_checksum(content) + content)
        Path(temporary).replace(entry)
    finally:
        Path(temporary).unlink(missing_ok=True)


def _checksum(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()
