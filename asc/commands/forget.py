"""asc forget."""

import os
from dataclasses import replace
from pathlib import Path

import click

from asc.commands.output import FILE, Command, complain, say, warn
from asc.store.programs import read_hardened
from asc.store.records import present_place, record_for
from asc.store.registry import Record, Registry
from asc.store.store import Store
from policygen.errors import AscError
from policygen.phrases import counted
from rewriter.preamble import belongs_to


def _record_of(file: Path, store: Store, records: dict[Path, Record]) -> Record:
    """A symlink may have taken the program's place, so the name comes before what it leads to."""
    name = Path(os.path.realpath(file.parent), file.name)
    by_place = {present_place(path, store): record for path, record in records.items()} | records
    for path in (file.absolute(), name, Path(os.path.realpath(file))):
        if path in by_place:
            return by_place[path]
    raise AscError(f"the store {store.path} doesn't know {file}", "`asc status` lists its programs")


def _forget(file: Path, store: Store, only_original: bool) -> None:
    records = (registry := Registry(store)).records()
    record = _record_of(file, store, records)
    is_hardened = belongs_to(record.path, store.path)
    if not only_original:
        registry.forget(record.path)
        say(f"{record.path}: forgotten")
        if is_hardened:
            warn(f"{record.path} is still hardened, but no refresh will follow its libraries")
        return
    if is_hardened:
        record = record_for(read_hardened(record.path, later_seal=False), records)
    if not record.installation or not (original := record.installation.original):
        raise AscError(f"{file} is no copy that follows an original", "leave out --original")
    registry.keep(replace(record, installation=replace(record.installation, original=None)))
    say(f"{record.path}: no longer follows {original}")


@click.command("forget", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--original", is_flag=True, help="Only stop following the copy's original.")
@click.option("--seals", is_flag=True, help="Set aside the seals that no known program has.")
def command(files: tuple[Path, ...], original: bool, seals: bool) -> None:
    """Tell the store that FILE is gone, or is meant to be plain."""
    if not files and (original or not seals):
        raise click.UsageError("Missing argument 'FILE...'.")
    store, failed = Store.default(), False
    with store.lock():
        for file in files:
            try:
                _forget(file, store, original)
            except AscError as error:
                complain(error)
                failed = True
        if seals:
            count = Registry(store).set_unused_seals_aside()
            say(f"{counted(count, 'seal')} moved to {store.previous / store.seals.name}")
    if failed:
        raise SystemExit(1)
