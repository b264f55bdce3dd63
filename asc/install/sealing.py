"""Brings a store's seals up to date.

If the process is killed at any step, every program that could start before can still start.
"""

import os
import shlex
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from asc.install.additions import NO_ADDITIONS, Additions
from asc.install.parallel import in_parallel
from asc.store.condition import State, check_intact, condition_of, unknown_library
from asc.store.ownership import require_root_owned
from asc.store.permissions import is_gone
from asc.store.programs import read_hardened
from asc.store.records import current_path, record_for, wanted_recipe
from asc.store.registry import Record, Registry
from asc.store.rotation import finish_rotation
from asc.store.service_copies import refuse_settings
from asc.store.store import CLOCK_TICK, Store
from asc.store.verifier import check_seal
from policygen.elf.search import absolute_library_path
from policygen.errors import AscError, as_asc_error
from policygen.metapolicy.language import read_meta_policy
from policygen.policy import Policy
from policygen.policy.recipe import Overrides, Recipe, meta_fields
from policygen.policy.summary import site_count
from policygen.syscalls.table import BY_NUMBER, name_of
from rewriter.hardened import Hardened
from rewriter.keys import Keys
from rewriter.table.seal import header_of

if TYPE_CHECKING:
    from asc.install.reseal import NewSeal


@dataclass(frozen=True)
class Job:
    record: Record  # The record to save once the seal is made.
    recipe: Recipe
    is_unattended: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    """The result of sealing or refreshing one program."""

    path: Path
    before: Policy | None = None
    after: Policy | None = None  # This is set if the program has a new seal.
    warnings: tuple[str, ...] = ()
    earlier_calls: tuple[str, ...] = ()
    error: AscError | None = None
    original: Path | None = None  # This is set if the program was hardened again.
    previous: Path | None = None  # The backup of the replaced copy.

    def new_plugins(self) -> list[str]:
        """Returns the plug-ins that the previous seal of the same file had not analysed."""
        if not (self.before and self.after and site_count(self.before)):
            return []
        known = {os.path.realpath(item.path) for item in self.before.objects}
        return sorted(p.path for p in self.after.plugins if os.path.realpath(p.path) not in known)

    def gained_by_children(self) -> list[str]:
        """Returns the calls that the previous seal of the same file refused to the children."""
        old, new = self.before and self.before.children, self.after and self.after.children
        if not (old and new):
            return []
        return sorted(name_of(n) for n in BY_NUMBER if new.allows(n) and not old.allows(n))


def failure_of(path: Path, error: Exception) -> AscError:
    if isinstance(error, AscError):
        return error
    if isinstance(error, OSError):
        return AscError(f"{error.filename or path}: {error.strerror}", "check it, and try again")
    return AscError(f"the analysis of {path} failed with {error!r}", "please report this")


def _work(store: Store, keys: Keys, job: Job) -> "NewSeal | AscError":
    # The analysis is slow to import. Every package transaction runs a refresh, and most of them
    # have nothing to analyse.
    from asc.install.reseal import new_seal

    path = job.record.path
    try:
        hardened = read_hardened(path, later_seal=False)
        if hardened.name != job.record.table:
            raise AscError(f"{path} was replaced meanwhile", "run this again")
        return new_seal(hardened, job.recipe, store, keys, job.is_unattended)
    except Exception as error:
        # A crash in one program's analysis must not leave all the others stale.
        return failure_of(path, error)


def _current_policy(path: Path) -> Policy | None:
    try:
        return read_hardened(path).policy
    except AscError:
        return None


def _require_unprotected(hardened: Hardened, record: Record, additions: Additions) -> None:
    """Fails for a program with protected variables, whose policy only a new install can change."""
    if not header_of(hardened.own_table).recording:
        return
    is_copy = record.installation and record.installation.original
    undo = "" if is_copy else f"run `asc undo {shlex.quote(str(record.path))}`, and "
    options = f"`{additions.options()}` added" if additions.options() else "that one left out"
    raise AscError(
        f"{record.path} has protected variables, which bind its code to the libraries of its "
        f"install",
        f"{undo}repeat its asc-install command with {options}",
    )


class Sealer:
    """Makes later seals, and keeps the records in step. Get one from `sealer_of`."""

    def __init__(self, store: Store, keys: Keys) -> None:
        self.store, self.keys = store, keys
        self.registry = Registry(store)
        self.records = self.registry.records()
        for record in list(self.records.values()):
            if (moved_to := current_path(record.path, store)) != record.path:
                self._move(record, moved_to)

    def _move(self, record: Record, moved_to: Path) -> None:
        """Moves a record. If the new path already has a record, that one is newer and wins."""
        existing = self.records.get(moved_to, record)
        self._save(
            replace(existing, path=moved_to, overrides=existing.overrides or record.overrides)
        )
        self.forget(record.path)

    def _save(self, record: Record) -> None:
        if self.records.get(record.path) != record:
            self.registry.save(record)
            self.records[record.path] = record

    def _adopt(self, record: Record) -> None:
        """Saves a record. If a missing file had the same table, it has moved, and is forgotten."""
        is_new = record.path not in self.records
        self._save(record)
        same = (other.path for other in self.records.values() if other.table == record.table)
        if is_new and (gone := next((path for path in same if is_gone(path)), None)):
            self.forget(gone)

    def _knows(self, table: str) -> bool:
        return any(record.table == table for record in self.records.values())

    def forget(self, path: Path) -> None:
        self.registry.forget(path)
        self.records.pop(path, None)

    def _job_for_seal(
        self, path: Path, overrides: Overrides, additions: Additions, reset: bool
    ) -> Job:
        """Plans `asc seal`. By naming the file, the administrator vouches for it."""
        hardened = read_hardened(path, later_seal=False)
        if hardened.store != self.store.path:
            raise AscError(
                f"{path} belongs to the store {hardened.store}",
                "run this as that store's owner, with ASC_HOME set to it",
            )
        if overrides or additions:
            refuse_settings(self.store, path)
        record = record_for(hardened, self.records)
        record = replace(record, overrides=({} if reset else record.overrides) | overrides)
        if added := additions.overrides(wanted_recipe(hardened, record), path):
            _require_unprotected(hardened, record, additions)
            record = replace(record, overrides=record.overrides | added)
        known = self._knows(hardened.name)
        signer = bytes(header_of(hardened.own_table).public_key)
        is_foreign = hardened.seal_place == "file" and signer != self.keys.public and not known
        warning = "it was sealed with another key, and is now trusted as it is"
        warnings = (*([warning] if is_foreign else ()), *additions.warnings())
        return Job(record, wanted_recipe(hardened, record), is_unattended=False, warnings=warnings)

    def job_for_refresh(self, path: Path) -> Job | None:
        """Plans `asc refresh`, or returns None if the program is current.

        Nobody has vouched for the file, so its ownership and integrity are checked first.
        """
        condition = condition_of(path, self.store.path, self.records)
        hardened = read_hardened(path, later_seal=False)
        record = record_for(hardened, self.records)
        if path in self.records and self.records[path].table == record.table:
            # This adds the settings that a record of version 0.1.0 lacks. The matching table name
            # shows that they are authentic.
            self._save(record)
        try:
            require_root_owned(path, path)
        except AscError:
            if condition.state == State.CURRENT:
                return None
            raise
        check_intact(hardened)
        is_unverified = condition.state in (State.REFUSED, State.UNKNOWN)
        if is_unverified and not self._knows(hardened.name):
            raise AscError(f"{path}: {condition.cause}", "if you trust it, run `asc seal` on it")
        self._adopt(record)
        if condition.state == State.CURRENT:
            return None
        return Job(record, wanted_recipe(hardened, record), is_unattended=True)

    def _check_copy_survives(self, copy: Record, job: Job, seal: "NewSeal") -> None:
        """Fails if the new seal would stop an identical file from starting.

        Identical files share a seal, but can find different libraries through $ORIGIN.
        """
        if not condition_of(copy.path, self.store.path, self.records).starts_with_whole_policy:
            return
        hardened = read_hardened(copy.path)
        if hardened.name == copy.table and (
            library := unknown_library(hardened.elf_in_place, job.recipe, seal.objects)
        ):
            raise AscError(
                f"{job.record.path} shares its seal with its copy {copy.path}, which has another "
                f"{library.name} and would no longer start",
                "run `asc undo` on one of them, and then asc-install",
            )

    def _publish(self, job: Job, seal: "NewSeal") -> Report:
        record, before = job.record, _current_policy(job.record.path)
        others = (other for other in self.records.values() if other.path != record.path)
        copies = [other for other in others if other.table == record.table]
        for copy in copies:
            self._check_copy_survives(copy, job, seal)
        # The records are saved first. If this process is killed now, the next refresh makes the
        # seal.
        for copy in (*copies, record):
            self._adopt(replace(copy, overrides=record.overrides))
        self.registry.save_seal(record.table, seal.table)
        time.sleep(CLOCK_TICK)
        check_seal(record.path, record.path)
        after = read_hardened(record.path).policy
        for copy in [other for other in self.records.values() if other.table == record.table]:
            self._save(replace(copy, calls=tuple(after.allowed_calls())))
        calls = record.calls or (tuple(before.allowed_calls()) if before else ())
        return Report(record.path, before, after, (*job.warnings, *seal.warnings), calls)

    def seal(
        self,
        paths: Iterable[Path],
        overrides: Overrides,
        reset: bool,
        additions: Additions = NO_ADDITIONS,
    ) -> Iterator[Report]:
        """Seals the files that the administrator has named, and goes on past one that fails."""
        jobs = []
        for path in paths:
            try:
                with as_asc_error():
                    jobs.append(self._job_for_seal(path, overrides, additions, reset))
            except AscError as error:
                yield Report(path, error=error)
        yield from self.run(jobs)

    def run(self, jobs: Iterable[Job]) -> Iterator[Report]:
        jobs = list(jobs)
        results = in_parallel(partial(_work, self.store, self.keys), jobs)
        for job, result in zip(jobs, results, strict=True):
            try:
                if isinstance(result, AscError):
                    raise result
                yield self._publish(job, result)
            except AscError as error:
                yield Report(job.record.path, error=error)


@contextmanager
def sealer_of(store: Store) -> Iterator[Sealer]:
    """Locks the store, and yields its sealer."""
    with store.locked() as keys:
        finish_rotation(store, keys)
        sealer = Sealer(store, keys)
        yield sealer
        sealer.registry.remove_temporary_files()


def overrides_for(meta: Path | None, mode: str | None) -> Overrides:
    """Returns the parts of a recipe that these options and this environment replace."""
    overrides = meta_fields(read_meta_policy(meta)) if meta else {}
    if mode:
        overrides["audit"] = mode == "audit"
    if directories := absolute_library_path():
        overrides["library_path"] = directories
    return overrides
