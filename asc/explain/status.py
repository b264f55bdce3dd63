"""Describes each hardened program's state, and what enforces its policy, for `asc status`."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from asc.explain.status_of_services import FindLapses, service_entry, service_lines
from asc.store.back_end import back_end_of
from asc.store.condition import Condition, State, condition_of
from asc.store.drift import drift_of, drift_of_lost
from asc.store.locations import real_paths
from asc.store.permissions import is_gone
from asc.store.programs import read_hardened
from asc.store.records import current_path, record_for, wanted_recipe
from asc.store.registry import Record, Registry, packaged_programs
from asc.store.service_copies import unit_of_copy, units_with_files
from asc.store.store import Store, visible_stores
from policygen.errors import AscError, Warn
from policygen.policy.rules import DEEP_RULES
from policygen.policy.summary import on_stale, runs_in_zone, tracer_reasons
from rewriter.hardened import Hardened
from rewriter.preamble import belongs_to

_back_end_of = cache(back_end_of)


def _enforcement(hardened: Hardened, condition: Condition) -> dict[str, Any]:
    has_whole_policy = condition.starts_with_whole_policy
    back_end = _back_end_of(Store(hardened.store))
    obstacles = back_end.obstacles(hardened.policy, hardened.audit)
    if back_end.daemon and not has_whole_policy:
        obstacles.append("ascd takes only a program whose seal is current")
    policy = hardened.policy
    in_kernel = not obstacles and DEEP_RULES in policy.rules.left_for_tracer(beside_kernel=False)
    if policy.has_detours and not has_whole_policy:
        policy = policy.without_detours("its seal is not current")
    tracer = tracer_reasons(policy, hardened.audit, beside_kernel=in_kernel)
    return {
        "mode": "audit" if hardened.audit else "enforce",
        "on_stale": on_stale(hardened.policy),
        "seal": hardened.seal_place,
        "back_end": "kernel" if in_kernel else "tracer" if tracer else "filter",
        "reason": "; ".join(obstacles) or back_end.reason,
        "tracer": tracer,
        "landlock": policy.rules.uses_landlock() and not hardened.audit,
        "zone": runs_in_zone(policy) and not tracer,
    }


def _details(path: Path, condition: Condition, records: dict[Path, Record]) -> dict[str, Any]:
    record = record_for(hardened := read_hardened(path), records)
    original = record.installation and record.installation.original
    recipe, store = wanted_recipe(hardened, record), Store(hardened.store)
    drift = [asdict(item) for item in drift_of(record, recipe, store)]
    details = {"original": str(original) if original else None, "drift": drift}
    if drift and condition.state == State.CURRENT:
        details |= {"state": State.OUTDATED, "cause": drift[0]["cause"]}
    return details | _enforcement(hardened, condition)


def _program(name: Path, path: Path, store: Store, records: dict[Path, Record]) -> dict[str, Any]:
    condition = condition_of(path, store.path, records)
    entry: dict[str, Any] = {
        "file": str(name),
        "store": str(store.path),
        "unit": unit_of_copy(store, path),
        "state": condition.state,
        "cause": condition.cause or None,
        "keeps_policy": condition.keeps_policy,
        "drift": [],
        **dict.fromkeys(("original", "mode", "on_stale", "seal", "back_end", "reason")),
        "tracer": [],
        "landlock": False,
        "zone": False,
    }
    if condition.state in (State.REPLACED, State.MISSING) and path in records:
        entry["drift"] = [asdict(drift_of_lost(records[path], store))]
    elif condition.state in (State.CURRENT, State.STALE, State.UNSEALED):
        with contextlib.suppress(AscError):
            entry |= _details(path, condition, records)
    return entry


class Status:
    """Builds each program's entry in the JSON output, and reads each store's records only once."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._records: dict[Store, dict[Path, Record]] = {}
        self.has_damaged_records = False

    def _records_of(self, store: Store) -> dict[Path, Record]:
        """Returns the store's records, keyed by the path that each program has now."""
        if store not in self._records:
            found = (registry := Registry(store)).records()
            moved = {current_path(path, store): record for path, record in found.items()}
            self._records[store] = {
                path: replace(found.get(path, record), path=path) for path, record in moved.items()
            }
            for error in registry.errors:
                self.has_damaged_records = True
                self._warn(str(error))
        return self._records[store]

    def _store_of(self, file: Path, real: Path) -> Store:
        try:
            return Store(read_hardened(file, later_seal=False).store)
        except AscError:
            if store := next(
                (each for each in visible_stores() if real in self._records_of(each)), None
            ):
                return store
            raise

    def known_programs(self) -> Iterator[dict[str, Any]]:
        for store in visible_stores():
            records = self._records_of(store)
            packaged = (path for path in packaged_programs() if belongs_to(path, store.path))
            for path in sorted({*records, *real_paths(packaged)}):
                yield _program(path, path, store, records)

    def named_program(self, file: Path) -> dict[str, Any]:
        (real,) = real_paths([file])
        store = self._store_of(file, real)
        return _program(file, real, store, self._records_of(store))


def _copies_of(unit: str, store: str, programs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [program for program in programs if (program["unit"], program["store"]) == (unit, store)]


def known_services(
    programs: list[dict[str, Any]], find_lapses: FindLapses
) -> Iterator[dict[str, Any]]:
    """`programs` must have the entries of all known programs."""
    for store in visible_stores():
        for unit in units_with_files(store):
            yield service_entry(
                store, unit, _copies_of(unit, str(store.path), programs), find_lapses
            )


def status_report(programs: list[dict[str, Any]], services: list[dict[str, Any]]) -> dict[str, Any]:
    back_end = _back_end_of(store := Store.default())
    return {
        "store": str(store.path),
        "back_end": back_end.name,
        "reason": back_end.reason,
        "daemon": back_end.daemon,
        "programs": programs,
        "services": services,
    }


def all_are_current(entries: list[dict[str, Any]]) -> bool:
    return all(entry["state"] == State.CURRENT for entry in entries)


def _program_lines(program: dict[str, Any]) -> Iterator[str]:
    mode, back_end = program["mode"] or "-", program["back_end"] or "-"
    yield f"{program['state']:9}{mode:8}{back_end:9}{program['file']}"
    if program["state"] == State.UNKNOWN:
        yield f"  can't check it, since {program['cause']}; run this as the store's owner or root"
    elif program["keeps_policy"]:
        yield f"  {program['cause']}; it starts with its old policy until you run `asc refresh`"
    elif program["cause"] not in (None, *(item["cause"] for item in program["drift"])):
        fallback = f" (on_stale: {program['on_stale']})" if program["mode"] else ""
        yield f"  {program['cause']}{fallback}"
    yield from (f"  {item['cause']}; {item['remedy']}" for item in program["drift"])
    if program["original"] and is_gone(Path(program["original"])):
        yield f"  it gets no updates, since there is no {program['original']}"
    if program["reason"] not in (None, _back_end_of(Store(Path(program["store"]))).reason):
        yield f"  {back_end}, since {program['reason']}"
    if program["tracer"]:
        where = " beside it" if back_end == "kernel" else ""
        yield f"  with a tracer{where} ({'; '.join(program['tracer'])})"
    if program["landlock"]:
        yield "  with Landlock, for the rules that `asc show --rules` marks so"
    if program["zone"]:
        yield "  in an address zone, since it can execute other programs"


def status_lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"deep rules: {report['back_end']}, since {report['reason']}"
    if daemon := report["daemon"]:
        yield (
            "starts: {admitted} admitted, {declined} left to a verifier, {refused} refused; "
            "running: {processes} processes under {policies} policies; events lost: {lost_events}"
        ).format_map(daemon)
        yield from (f"protected: {pattern}" for pattern in daemon["protected"])
    programs, services = report["programs"], report["services"]
    if programs or services:
        yield f"{'STATE':9}{'MODE':8}{'BACK END':9}PROGRAM"
    for service in services:
        yield from service_lines(service, _copies_of(service["unit"], service["store"], programs))
    for program in programs:
        if not (services and program["unit"]):
            yield from _program_lines(program)
