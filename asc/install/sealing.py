"""Brings a store's seals up to date. Each step leaves every program at least as able to start."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from asc.install.parallel import in_parallel
from asc.store.condition import State, check_intact, condition_of, unknown_library
from asc.store.ownership import require_roots
from asc.store.programs import read_hardened
from asc.store.records import present_place, record_for, wanted_recipe
from asc.store.registry import Record, Registry
from asc.store.rotation import finish_rotation
from asc.store.store import CLOCK_TICK, Store
from asc.store.verifier import check_seal
from policygen.elf.search import absolute_library_path
from policygen.errors import AscError, as_asc_error
from policygen.metapolicy.language import read_meta_policy
from policygen.policy import Policy
from policygen.policy.recipe import Overrides, Recipe, meta_fields
from rewriter.keys import Keys
from rewriter.table.seal import header_of

if TYPE_CHECKING:
    from asc.install.reseal import NewSeal


@dataclass(frozen=True)
class Job:
    record: Record  # as it will be
    recipe: Recipe
    is_unattended: bool
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Report:
    path: Path
    before: Policy | None = None
    after: Policy | None = None  # if it has a new seal
    warnings: tuple[str, ...] = ()
    earlier_calls: tuple[str, ...] = ()
    error: AscError | None = None
    original: Path | None = None  # if it has been hardened again
    previous: Path | None = None  # where the copy that this has replaced is kept


def failure_of(path: Path, error: Exception) -> AscError:
    if isinstance(error, AscError):
        return error
    if isinstance(error, OSError):
        return AscError(f"{error.filename or path}: {error.strerror}", "check it, and try again")
    return AscError(f"the analysis of {path} failed with {error!r}", "please report this")


def _work(store: Store, keys: Keys, job: Job) -> "NewSeal | AscError":
    # Imported late: each package transaction runs a refresh, and most have nothing to analyse.
    from asc.install.reseal import new_seal

    path = job.record.path
    try:
        hardened = read_hardened(path, later_seal=False)
        if hardened.name != job.record.table:
            raise AscError(f"{path} was replaced meanwhile", "run this again")
        return new_seal(hardened, job.recipe, store, keys, job.is_unattended)
    except Exception as error:
        # One program that trips the analysis must not leave all the others stale.
        return failure_of(path, error)


def _policy_so_far(path: Path) -> Policy | None:
    try:
        return read_hardened(path).policy
    except AscError:
        return None


class Sealer:
    def __init__(self, store: Store, keys: Keys) -> None:
        self.store, self.keys = store, keys
        self.registry = Registry(store)
        self.records = self.registry.records()
        for record in list(self.records.values()):
            if (place := present_place(record.path, store)) != record.path:
                self._move(record, place)

    def _move(self, record: Record, place: Path) -> None:
        """What the store knows of the new place already is newer, and comes first."""
        there = self.records.get(place, record)
        self._keep(replace(there, path=place, overrides=there.overrides or record.overrides))
        self.forget(record.path)

    def _keep(self, record: Record) -> None:
        if self.records.get(record.path) != record:
            self.registry.keep(record)
            self.records[record.path] = record

    def _adopt(self, record: Record) -> None:
        """A new path with the table of a file that is gone is that file's new place."""
        is_new = record.path not in self.records
        self._keep(record)
        same = (other.path for other in self.records.values() if other.table == record.table)
        if is_new and (gone := next((path for path in same if not os.path.exists(path)), None)):
            self.forget(gone)

    def _knows(self, table: str) -> bool:
        return any(record.table == table for record in self.records.values())

    def forget(self, path: Path) -> None:
        self.registry.forget(path)
        self.records.pop(path, None)

    def _order(self, path: Path, overrides: Overrides, reset: bool) -> Job:
        """The administrator vouches for the file, as at an install."""
        hardened = read_hardened(path, later_seal=False)
        if hardened.store != self.store.path:
            raise AscError(
                f"{path} belongs to the store {hardened.store}",
                "run this as that store's owner, with ASC_HOME set to it",
            )
        record = record_for(hardened, self.records)
        record = replace(record, overrides=({} if reset else record.overrides) | overrides)
        known = self._knows(hardened.name)
        signer = bytes(header_of(hardened.own_table).public_key)
        is_foreign = hardened.seal_place == "file" and signer != self.keys.public and not known
        warnings = ("it was sealed with another key, and is now trusted as it is",) * is_foreign
        return Job(record, wanted_recipe(hardened, record), False, warnings)

    def need(self, path: Path) -> Job | None:
        """What a refresh has to do for a hardened file, which nobody has looked at."""
        condition = condition_of(path, self.store.path, self.records)
        hardened = read_hardened(path, later_seal=False)
        record = record_for(hardened, self.records)
        if path in self.records and self.records[path].table == record.table:
            # This completes a record of 0.1.0. The table's name vouches for its settings.
            self._keep(record)
        try:
            require_roots(path, path)
        except AscError:
            if condition.state == State.CURRENT:
                return None
            raise
        check_intact(hardened)
        if condition.state == State.REFUSED and not self._knows(hardened.name):
            raise AscError(f"{path}: {condition.cause}", "if you trust it, run `asc seal` on it")
        self._adopt(record)
        if condition.state == State.CURRENT:
            return None
        return Job(record, wanted_recipe(hardened, record), True)

    def _spare(self, copy: Record, job: Job, seal: "NewSeal") -> None:
        """Through $ORIGIN, identical files can have different libraries."""
        if condition_of(copy.path, self.store.path, self.records).state != State.CURRENT:
            return
        hardened = read_hardened(copy.path)
        if hardened.name == copy.table and (
            library := unknown_library(hardened.elf, job.recipe, seal.objects)
        ):
            raise AscError(
                f"{job.record.path} shares its seal with its copy {copy.path}, which has another "
                f"{library.name} and would no longer start",
                "run `asc undo` on one of them, and then asc-install",
            )

    def _publish(self, job: Job, seal: "NewSeal") -> Report:
        record, before = job.record, _policy_so_far(job.record.path)
        others = (other for other in self.records.values() if other.path != record.path)
        copies = [other for other in others if other.table == record.table]
        for copy in copies:
            self._spare(copy, job, seal)
        # The records first: if the seal doesn't follow, the next refresh makes it.
        for copy in (*copies, record):
            self._adopt(replace(copy, overrides=record.overrides))
        self.registry.keep_seal(record.table, seal.table)
        time.sleep(CLOCK_TICK)
        check_seal(record.path, record.path)
        after = read_hardened(record.path).policy
        for copy in [other for other in self.records.values() if other.table == record.table]:
            self._keep(replace(copy, calls=tuple(after.allowed_calls())))
        calls = record.calls or (tuple(before.allowed_calls()) if before else ())
        return Report(record.path, before, after, (*job.warnings, *seal.warnings), calls)

    def seal(self, paths: Iterable[Path], overrides: Overrides, reset: bool) -> Iterator[Report]:
        """Seals the files that the administrator has named, and goes on past one that fails."""
        jobs = []
        for path in paths:
            try:
                with as_asc_error():
                    jobs.append(self._order(path, overrides, reset))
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
    with store.locked() as keys:
        finish_rotation(store, keys)
        sealer = Sealer(store, keys)
        yield sealer
        sealer.registry.tidy()


def overrides_for(meta: Path | None, mode: str | None) -> Overrides:
    """Returns the parts of a recipe that these options and this environment replace."""
    overrides = meta_fields(read_meta_policy(meta)) if meta else {}
    if mode:
        overrides["audit"] = mode == "audit"
    if directories := absolute_library_path():
        overrides["library_path"] = directories
    return overrides
