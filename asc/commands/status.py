"""asc status."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import click

from asc.commands.output import FILE, Command, complain, json_option, say, say_json, warn
from asc.commands.seal_reports import real_paths
from asc.store.back_end import back_end_of
from asc.store.condition import State, condition_of
from asc.store.drift import departure, drift_of
from asc.store.locations import SYSTEM_STORE
from asc.store.programs import read_hardened
from asc.store.records import present_place, record_for, wanted_recipe
from asc.store.registry import Record, Registry, packaged_programs
from asc.store.store import Store
from policygen.errors import AscError, as_asc_error
from policygen.policy.summary import kernel_obstacles, on_stale, tracer_reasons
from rewriter.hardened import Hardened
from rewriter.preamble import belongs_to

_back_end_of = cache(back_end_of)


@cache
def _registry_of(store: Store) -> tuple[dict[Path, Record], list[AscError]]:
    found = (registry := Registry(store)).records()
    moved = {present_place(path, store): record for path, record in found.items()}
    records = {path: replace(found.get(path, record), path=path) for path, record in moved.items()}
    for fault in registry.faults:
        warn(str(fault))
    return records, registry.faults


def _stores() -> list[Store]:
    """Anyone may run root's programs, so they are listed too."""
    others = [] if os.environ.get("ASC_HOME") else [Store(SYSTEM_STORE)]
    return list(dict.fromkeys([Store.default(), *others]))


def _enforcement(hardened: Hardened, state: State) -> dict[str, Any]:
    back_end = _back_end_of(Store(hardened.store))
    obstacles = kernel_obstacles(hardened.policy, hardened.audit) if back_end.daemon else []
    has_states = any(note.kind == "state" for note in hardened.policy.rules.notes)
    if back_end.daemon and has_states and not back_end.daemon["takes_states"]:
        obstacles.append("state rules need a kernel that is booted with preempt=voluntary or none")
    if back_end.daemon and state != State.CURRENT:
        obstacles.append("ascd takes only a program whose seal is current")
    in_kernel = bool(back_end.daemon) and not obstacles
    tracer = tracer_reasons(hardened.policy, hardened.audit, beside_kernel=in_kernel)
    return {
        "mode": "audit" if hardened.audit else "enforce",
        "on_stale": on_stale(hardened.policy),
        "seal": hardened.seal_place,
        "back_end": "kernel" if in_kernel else "tracer" if tracer else "filter",
        "reason": "; ".join(obstacles) or back_end.reason,
        "tracer": tracer,
    }


def _details(path: Path, state: State, records: dict[Path, Record]) -> dict[str, Any]:
    record = record_for(hardened := read_hardened(path), records)
    original = record.installation and record.installation.original
    drift = [asdict(item) for item in drift_of(record, wanted_recipe(hardened, record))]
    details = {"original": str(original) if original else None, "drift": drift}
    if drift and state == State.CURRENT:
        details |= {"state": State.OUTDATED, "cause": drift[0]["cause"]}
    return details | _enforcement(hardened, state)


def _program(name: Path, path: Path, store: Store) -> dict[str, Any]:
    records, _ = _registry_of(store)
    condition = condition_of(path, store.path, records)
    entry: dict[str, Any] = {
        "file": str(name),
        "store": str(store.path),
        "state": condition.state,
        "cause": condition.cause or None,
        "drift": [],
        **dict.fromkeys(("original", "mode", "on_stale", "seal", "back_end", "reason")),
        "tracer": [],
    }
    if condition.state in (State.REPLACED, State.MISSING) and path in records:
        entry["drift"] = [asdict(departure(records[path], store))]
    elif condition.state in (State.CURRENT, State.STALE, State.UNSEALED):
        with contextlib.suppress(AscError):
            entry |= _details(path, condition.state, records)
    return entry


def _known_programs() -> Iterator[dict[str, Any]]:
    for store in _stores():
        packaged = (path for path in packaged_programs() if belongs_to(path, store.path))
        for path in sorted({*_registry_of(store)[0], *real_paths(packaged)}):
            yield _program(path, path, store)


def _store_of(file: Path, real: Path) -> Store:
    try:
        return Store(read_hardened(file, later_seal=False).store)
    except AscError:
        if store := next((store for store in _stores() if real in _registry_of(store)[0]), None):
            return store
        raise


def _named_programs(files: Iterable[Path]) -> Iterator[dict[str, Any]]:
    for file in files:
        (real,) = real_paths([file])
        try:
            with as_asc_error():
                yield _program(file, real, _store_of(file, real))
        except AscError as error:
            complain(error)


def _program_lines(program: dict[str, Any]) -> Iterator[str]:
    mode, back_end = program["mode"] or "-", program["back_end"] or "-"
    yield f"{program['state']:9}{mode:8}{back_end:9}{program['file']}"
    if program["cause"] not in (None, *(item["cause"] for item in program["drift"])):
        yield f"  {program['cause']}" + (f" (on_stale: {program['on_stale']})" * (mode != "-"))
    yield from (f"  {item['cause']}; {item['remedy']}" for item in program["drift"])
    if program["original"] and not os.path.exists(program["original"]):
        yield f"  it gets no updates, since there is no {program['original']}"
    if program["reason"] not in (None, _back_end_of(Store(Path(program["store"]))).reason):
        yield f"  {back_end}, since {program['reason']}"
    if back_end == "kernel" and program["tracer"]:
        yield f"  with a tracer beside it ({'; '.join(program['tracer'])})"


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"deep rules: {report['back_end']}, since {report['reason']}"
    if daemon := report["daemon"]:
        yield (
            "starts: {admitted} admitted, {declined} left to a verifier, {refused} refused; "
            "running: {processes} processes under {policies} policies; events lost: {lost_events}"
        ).format_map(daemon)
        yield from (f"protected: {pattern}" for pattern in daemon["protected"])
    if report["programs"]:
        yield f"{'STATE':9}{'MODE':8}{'BACK END':9}PROGRAM"
    for program in report["programs"]:
        yield from _program_lines(program)


@click.command("status", cls=Command)
@click.argument("files", metavar="[FILE]...", type=FILE, nargs=-1)
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """List each hardened program, or each FILE, and fail unless all of them are current."""
    store = Store.default()
    back_end = _back_end_of(store)
    programs = list(_named_programs(files) if files else _known_programs())
    if files and not programs:
        raise SystemExit(1)
    report = {
        "store": str(store.path),
        "back_end": back_end.name,
        "reason": back_end.reason,
        "daemon": back_end.daemon,
        "programs": programs,
    }
    if as_json:
        say_json(report)
    else:
        say(*_lines(report))
    is_incomplete = len(programs) < len(files) or (
        not files and any(_registry_of(store)[1] for store in _stores())
    )
    if is_incomplete or any(program["state"] != State.CURRENT for program in programs):
        raise SystemExit(1)
