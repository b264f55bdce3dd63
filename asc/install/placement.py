"""Puts a hardened file and its record in place together, or else changes neither."""

import os
from dataclasses import dataclass
from pathlib import Path

from asc.store.file_metadata import refuse_privileged, staged_like
from asc.store.records import sealed_policy
from asc.store.registry import Record, Registry
from asc.store.store import Store
from asc.store.verifier import check_seal
from policygen.errors import AscError
from rewriter.keys import file_hash


@dataclass(frozen=True)
class Placement:
    record: Record
    content: bytes
    original: Path  # for messages, and for the mode of a new copy
    replaced_hash: bytes | None  # of the file whose owner and mode it takes over


def _drop_earlier_seal(record: Record, store: Store) -> list[str]:
    """An identical file has one, which would take the place of the new file's own."""
    policy, warnings = sealed_policy(store, record.table), []
    wanted = record.installation and record.installation.recipe.overridden(record.overrides)
    if policy and policy.recipe != wanted:
        kept = store.keep_previous(f"{record.path.name}.seal", store.seals / record.table)
        warnings.append(f"what `asc seal` set for an identical file has ended; its seal is {kept}")
    (store.seals / record.table).unlink(missing_ok=True)
    return warnings


def place(placement: Placement, store: Store) -> list[str]:
    """Under the store's lock. Returns warnings.

    The rename comes last. If this process is killed before it, `asc status` reports the program.
    """
    record, registry = placement.record, Registry(store)
    replaces = placement.replaced_hash is not None
    model = record.path if replaces else placement.original
    registry.check_seal_is_free(record)
    with (
        registry.restoring(record),
        staged_like(model, record.path, placement.content, replaces) as (file, warnings),
    ):
        # The staged file has just taken its mode, which may have changed during the analysis.
        refuse_privileged(model)
        if record.installation and record.installation.original:
            # A backup that goes by times must see that a copy has changed.
            os.utime(file.descriptor)
        registry.keep(record)
        warnings += _drop_earlier_seal(record, store)
        check_seal(file, placement.original)
        if replaces and file_hash(record.path.read_bytes()) != placement.replaced_hash:
            raise AscError(f"{record.path} was changed during its analysis", "run this again")
        file.publish()
    return warnings
