"""asc refresh."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import click

from asc.output import FILE, Command, as_asc_error, conclude, json_option
from asc.sealing import present, real_paths
from policygen.errors import AscError
from rewriter.membership import belongs_to
from rewriter.registry import packaged_programs
from rewriter.sealing import Report, Sealer, sealer_of
from rewriter.store import Store


def _departures(sealer: Sealer, paths: Iterable[Path], forget: bool) -> Iterator[Report]:
    for path in paths:
        record = sealer.records[path]
        # Without its folder, it may only be unmounted.
        is_removed = path.parent.exists() and not path.exists()
        if forget or (is_removed and not record.overrides):
            sealer.forget(path)
        elif path.exists():
            advice = "harden it again, or run `asc refresh --forget`"
            yield Report(path, warnings=(f"it is no longer hardened for this store; {advice}",))


def _refresh(
    sealer: Sealer, store: Store, paths: list[Path], are_named: bool, forget: bool
) -> Iterator[Report]:
    yield from (Report(store.programs, error=fault) for fault in sealer.registry.faults)
    jobs, departed = [], []
    for path in paths:
        try:
            if belongs_to(path, store.path):
                with as_asc_error():
                    jobs.append(sealer.need(path))
            elif path in sealer.records:
                departed.append(path)
            elif are_named:
                raise AscError(
                    f"{path} is no hardened program of the store {store.path}",
                    "check the path, and ASC_HOME",
                )
        except AscError as error:
            yield Report(path, error=error)
    yield from _departures(sealer, departed, forget)
    for report in sealer.run(filter(None, jobs)):
        known = report.before.warnings if report.before else ()
        yield replace(report, warnings=tuple(w for w in report.warnings if w not in known))


@click.command("refresh", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option(
    "--discover",
    type=click.File("rb"),
    metavar="LIST",
    help="Also take the hardened programs among these paths, one on each line. `-` is the input.",
)
@click.option("--forget", is_flag=True, help="Forget programs that are gone or no longer hardened.")
@json_option
def command(
    files: tuple[Path, ...], discover: BinaryIO | None, forget: bool, as_json: bool
) -> None:
    """Seal again each program of the store, or each FILE, that is stale or has no seal."""
    if files and discover:
        raise click.UsageError("give either FILE or --discover")
    store = Store.default()
    listed = discover.read().replace(b"\0", b"\n").splitlines() if discover else []
    # pacman leaves out the first slash.
    candidates = [*packaged_programs(), *(Path("/", os.fsdecode(line)) for line in listed)]
    found = [path for path in candidates if not files and belongs_to(path, store.path)]
    with sealer_of(store) as sealer:
        paths = real_paths(files) or list(dict.fromkeys([*sealer.records, *real_paths(found)]))
        results = present(_refresh(sealer, store, paths, bool(files), forget), as_json)
        if forget and not files:
            sealer.registry.drop_unused_seals()
    conclude(results, as_json)
