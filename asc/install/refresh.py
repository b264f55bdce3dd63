"""Decides what each program of a store needs after an upgrade: a new seal, or a new install."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asc.install.sealing import Job, Report, Sealer, failure_of, sealer_of
from asc.store.children import why_children_are_outdated
from asc.store.drift import Kind, can_be_hardened_again, changed_original, drift_of_lost
from asc.store.locations import real_paths
from asc.store.permissions import why_unreadable
from asc.store.programs import read_hardened
from asc.store.records import known_installation
from asc.store.registry import Record, packaged_programs
from asc.store.store import Store
from policygen.errors import AscError
from rewriter.preamble import belongs_to


class _Refresh:
    def __init__(self, sealer: Sealer, forgets: bool) -> None:
        self._sealer, self._store, self._forgets = sealer, sealer.store, forgets
        self._seals: dict[Path, Job] = {}
        self._new_versions: list[Record] = []

    def known_paths(self) -> Iterator[Path]:
        for record in self._sealer.records.values():
            yield record.path
            # The copy may have been moved over its original, as with `mv app.asc app`.
            original = record.installation and record.installation.original
            if original and not os.path.exists(record.path):
                real = Path(os.path.realpath(original))
                if belongs_to(real, self._store.path):
                    yield real

    def _plan_hardened(self, path: Path) -> None:
        if job := self._sealer.job_for_refresh(path):
            self._seals[path] = job
        if (record := self._sealer.records.get(path)) and changed_original(record):
            self._new_versions.append(record)

    def _plan_lost(self, record: Record) -> Iterator[Report]:
        if denial := why_unreadable(record.path):
            raise AscError(f"can't refresh {record.path}: {denial}", "correct the permissions")
        path, drift = record.path, drift_of_lost(record, self._store)
        # A shipped file is gone if its package was removed. If its directory is gone too, the file
        # system may only be unmounted.
        is_removed = drift.kind == Kind.MISSING and record.is_shipped and path.parent.exists()
        if self._forgets or (is_removed and not record.overrides):
            self._sealer.forget(path)
        elif drift.kind == Kind.MISSING:
            yield Report(path, warnings=(f"{drift.cause}; {drift.remedy}",))
        elif can_be_hardened_again(record, self._store):
            installation = known_installation(record, self._store)
            self._new_versions.append(replace(record, installation=installation))
        else:
            raise AscError(f"{path}: {drift.cause}", drift.remedy)

    def _plan(self, path: Path, is_hardened: bool, is_named: bool) -> Iterator[Report]:
        try:
            if is_hardened:
                self._plan_hardened(path)
            elif record := self._sealer.records.get(path):
                yield from self._plan_lost(record)
            elif is_named:
                raise AscError(
                    f"{path} is not a hardened program of the store {self._store.path}",
                    "check the path, and ASC_HOME",
                )
        except (AscError, OSError) as error:
            yield Report(path, error=failure_of(path, error))

    def _harden_new_versions(self) -> Iterator[Report]:
        # The analysis is slow to import. Every package transaction runs a refresh, and most of them
        # have nothing to analyse.
        from asc.install.reharden import reharden

        for report in reharden(self._new_versions, self._store, self._sealer.keys):
            if not report.error:
                self._seals.pop(report.path, None)
            yield report
        self._sealer.records = self._sealer.registry.records()

    def run(self, paths: Iterable[Path], are_named: bool) -> Iterator[Report]:
        yield from (Report(self._store.programs, error=f) for f in self._sealer.registry.errors)
        hardened = {path: belongs_to(path, self._store.path) for path in paths}
        # Hardened files come first, because one of them may be a missing program that has moved.
        for path in sorted(hardened, key=lambda path: not hardened[path]):
            yield from self._plan(path, hardened[path], are_named)
        if self._new_versions:
            yield from self._harden_new_versions()
        # A copy that couldn't be rebuilt from its original still gets a seal for its new libraries.
        for report in self._sealer.run(self._seals.values()):
            known = report.before.warnings if report.before else ()
            yield replace(report, warnings=tuple(w for w in report.warnings if w not in known))


def _has_outdated_children(path: Path, store: Store) -> bool:
    try:
        return bool(why_children_are_outdated(read_hardened(path).policy, store.path))
    except AscError:
        return False


def refresh(
    store: Store, files: Sequence[Path], candidates: Iterable[Path], forgets: bool
) -> Iterator[Report]:
    """Refreshes `files`, or else every known program and this store's among `candidates`."""
    listed = [] if files else [*packaged_programs(), *candidates]
    found = [path for path in listed if belongs_to(path, store.path)]
    if not (files or found or store.has_had_key or store.key.exists()):
        # asc's package refreshes when it is installed. A key from then would be shared by every
        # machine that is made from the same image.
        store.prepare_without_key()
        return
    with sealer_of(store) as sealer:
        work = _Refresh(sealer, forgets)
        paths = real_paths(files) or [*work.known_paths(), *real_paths(found)]
        failed, has_changes = set(), False
        for report in work.run(paths, are_named=bool(files)):
            has_changes |= bool(report.after)
            failed |= {report.path} if report.error else set()
            yield report
        # A hardened child may have been refreshed after its parent had looked at it.
        others = [path for path in paths if path not in failed] if has_changes else []
        if parents := [path for path in others if _has_outdated_children(path, store)]:
            yield from _Refresh(sealer, forgets).run(parents, are_named=False)
