"""The store's list of its programs, and the seals that it has made for them since their install."""

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from policygen.errors import AscError
from policygen.recipe import Overrides, Recipe
from rewriter.files import remove_leftovers, replace_file
from rewriter.store import Store, make_folders

RECORD_VERSION = 1
# A package lists its hardened programs here, one on each line.
PACKAGE_LISTS = Path("/usr/share/asc/programs")


@dataclass(frozen=True)
class Record:
    path: Path
    table: str  # the name of the one that its file had when it was last seen to be authentic
    overrides: Overrides = field(default_factory=dict)  # the administrator's, which outlive it
    calls: tuple[str, ...] = ()  # of the last seal at this path, whichever version that was for


def _read(file: Path) -> Record:
    try:
        content = json.loads(file.read_bytes())
        if content["version"] != RECORD_VERSION:
            raise AscError(f"{file} is in a format that is unknown", "upgrade asc")
        Recipe().overridden(content["overrides"])
        calls = tuple(map(str, content.get("calls", ())))
        return Record(Path(content["path"]), str(content["table"]), content["overrides"], calls)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise AscError(
            f"{file} is damaged", "delete it, and run `asc seal` on its program"
        ) from error


def packaged_programs() -> list[Path]:
    lists = sorted(PACKAGE_LISTS.glob("*.list"))
    return [Path(os.fsdecode(line)) for file in lists for line in file.read_bytes().splitlines()]


class Registry:
    """To change it, hold the store's lock."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.faults: list[AscError] = []  # of the records that could not be read

    def _file_of(self, program: Path) -> Path:
        name = hashlib.blake2b(os.fsencode(program), digest_size=16).hexdigest()
        return self._store.programs / f"{name}.json"

    def records(self) -> dict[Path, Record]:
        found, self.faults = {}, []
        for file in self._store.programs.glob("*.json"):
            try:
                with contextlib.suppress(FileNotFoundError):
                    record = _read(file)
                    found[record.path] = record
            except AscError as error:
                self.faults.append(error)
        return dict(sorted(found.items()))

    def keep(self, record: Record) -> None:
        """It drops the seal of the version that was there before, unless a copy has that too."""
        file, earlier = self._file_of(record.path), record.table
        with contextlib.suppress(FileNotFoundError, AscError):
            earlier = _read(file).table
        content = {"version": RECORD_VERSION, **vars(record), "path": str(record.path)}
        make_folders(self._store.programs)
        replace_file(file, json.dumps(content).encode(), 0o644)
        if earlier != record.table:
            self.drop_unused_seals(only=earlier)

    def forget(self, program: Path) -> None:
        self._file_of(program).unlink(missing_ok=True)

    def keep_seal(self, name: str, table: bytes) -> None:
        make_folders(self._store.seals)
        replace_file(self._store.seals / name, table, 0o644)

    def drop_seal(self, name: str, program: Path) -> None:
        """For a new install, unless the administrator has made it for a copy."""
        if not (seal := self._store.seals / name).exists():
            return
        for record in self.records().values():
            if record.table == name and record.overrides and record.path != program:
                raise AscError(
                    f"the result would equal {record.path}, and so share the seal that "
                    f"`asc seal` made for that",
                    "copy that file, or run `asc seal --reset` on it first",
                )
        seal.unlink(missing_ok=True)

    def drop_unused_seals(self, only: str | None = None) -> None:
        """All of them only on request: a program that has been moved still needs its own."""
        if not (seals := [s for s in self._store.seals.glob("*") if only in (None, s.name)]):
            return
        used = {record.table for record in self.records().values()}
        for seal in () if self.faults else seals:
            if seal.name not in used:
                seal.unlink(missing_ok=True)

    def tidy(self) -> None:
        """Removes what a run that was killed has left."""
        for folder in (self._store.path, self._store.programs, self._store.seals):
            remove_leftovers(folder, is_in_store=True)
