"""Makes a store forget a program, or the original that a hardened copy follows."""

import os
from dataclasses import replace
from pathlib import Path

from asc.store.programs import read_hardened
from asc.store.records import present_place, record_for
from asc.store.registry import Record, Registry
from asc.store.store import Store
from policygen.errors import AscError
from rewriter.preamble import belongs_to


def _record_of(file: Path, store: Store, records: dict[Path, Record]) -> Record:
    """A symlink may have taken the program's place, so the name comes before what it leads to."""
    name = Path(os.path.realpath(file.parent), file.name)
    by_place = {present_place(path, store): record for path, record in records.items()} | records
    for path in (file.absolute(), name, Path(os.path.realpath(file))):
        if path in by_place:
            return by_place[path]
    raise AscError(f"the store {store.path} doesn't know {file}", "`asc status` lists its programs")


def forget(file: Path, store: Store) -> Path:
    """Returns the path by which the store knew the program. Hold the store's lock."""
    registry = Registry(store)
    path = _record_of(file, store, registry.records()).path
    registry.forget(path)
    return path


def forget_original(file: Path, store: Store) -> tuple[Path, Path]:
    """Returns the copy's path, and its former original's. Hold the store's lock."""
    records = (registry := Registry(store)).records()
    record = _record_of(file, store, records)
    if belongs_to(record.path, store.path):
        record = record_for(read_hardened(record.path, later_seal=False), records)
    if not record.installation or not (original := record.installation.original):
        raise AscError(f"{file} is no copy that follows an original", "leave out --original")
    registry.keep(replace(record, installation=replace(record.installation, original=None)))
    return record.path, original
