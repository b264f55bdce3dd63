"""The store's list of its programs, and the seals that it has made for them since their install."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from asc.store.atomic_files import remove_leftovers, replace_file
from asc.store.installation import Installation
from asc.store.store import Store, make_folders
from policygen.errors import AscError
from policygen.policy.recipe import Overrides, Recipe
from rewriter.format import SEALS_NAME

RECORD_VERSION = 1
# A package lists its hardened programs here, one on each line.
PACKAGE_LISTS = Path("/usr/share/asc/programs")


@dataclass(frozen=True)
class Record:
    path: Path
    table: str  # the name of the one that its file had when it was last seen to be authentic
    overrides: Overrides = field(default_factory=dict)  # the administrator's, which outlive it
    calls: tuple[str, ...] = ()  # of the last seal at this path, whichever version that was for
    installation: Installation | None = None  # 0.1.0 recorded none, and a shipped file has none
    is_shipped: bool = False  # it came hardened, from a package or another host


def _read(file: Path) -> Record:
    try:
        content = json.loads(file.read_bytes())
        if content["version"] != RECORD_VERSION:
            raise AscError(f"{file} is in a format that is unknown", "upgrade asc")
        Recipe().overridden(content["overrides"])
        installation = content.get("installation")
        return Record(
            Path(content["path"]),
            str(content["table"]),
            content["overrides"],
            tuple(map(str, content.get("calls", ()))),
            Installation.from_json(installation) if installation else None,
            bool(content.get("is_shipped")),
        )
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

    def record_of(self, program: Path) -> Record | None:
        with contextlib.suppress(FileNotFoundError, AscError):
            return _read(self._file_of(program))
        return None

    def keep(self, record: Record) -> None:
        """The seal of an earlier version stays, since that file may only have been moved."""
        content = {"version": RECORD_VERSION, **vars(record), "path": str(record.path)}
        content["installation"] = record.installation and record.installation.as_json()
        make_folders(self._store.programs)
        replace_file(self._file_of(record.path), json.dumps(content).encode(), 0o644)

    @contextlib.contextmanager
    def restoring(self, record: Record) -> Iterator[None]:
        """After a failure, it puts back the record of this path and the seal of this table."""
        files = (self._store.seals / record.table, self._file_of(record.path))
        saved = {file: file.read_bytes() if file.exists() else None for file in files}
        try:
            yield
        except Exception:
            for file, content in saved.items():
                # The first failure is the one to report.
                with contextlib.suppress(OSError, AscError):
                    if content is None:
                        file.unlink()
                    else:
                        replace_file(file, content, 0o644)
            raise

    def forget(self, program: Path) -> None:
        self._file_of(program).unlink(missing_ok=True)

    def keep_seal(self, name: str, table: bytes) -> None:
        make_folders(self._store.seals)
        replace_file(self._store.seals / name, table, 0o644)

    def check_seal_is_free(self, new: Record) -> None:
        """A new install ends the seal of its table, unless that is a copy's own policy."""
        if not (self._store.seals / new.table).exists():
            return
        for record in self.records().values():
            is_a_copy = record.table == new.table and record.path != new.path
            if is_a_copy and record.overrides not in ({}, new.overrides):
                raise AscError(
                    f"the result would equal {record.path}, and so share the seal that "
                    f"`asc seal` made for that",
                    "copy that file, or run `asc seal --reset` on it first",
                )

    def set_unused_seals_aside(self) -> int:
        """Only on request: a program that has been moved still needs its own."""
        used = {record.table for record in self.records().values()}
        if self.faults:
            raise self.faults[0]
        unused = [seal for seal in self._store.seals.glob("[!.]*") if seal.name not in used]
        for folder in (self._store.previous, aside := self._store.previous / SEALS_NAME):
            folder.mkdir(mode=0o700, exist_ok=True)
        for seal in unused:
            seal.replace(aside / seal.name)
        return len(unused)

    def tidy(self) -> None:
        """Removes what a run that was killed has left."""
        for folder in (self._store.path, self._store.programs, self._store.seals):
            remove_leftovers(folder, is_in_store=True)
