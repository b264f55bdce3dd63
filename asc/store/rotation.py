"""Replaces a store's key. Until all is sealed again, verifiers also accept the old signatures."""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from asc.store.atomic_files import replace_file, sync_folder
from asc.store.back_end import back_end_of
from asc.store.programs import read_hardened
from asc.store.registry import Record, Registry
from asc.store.retired_keys import hand_over
from asc.store.store import Store
from policygen.errors import AscError
from rewriter.format import KEY_SIZE, RETIRED_KEYS_NAME
from rewriter.keys import Keys
from rewriter.preamble import belongs_to, is_encrypted
from rewriter.table.seal import is_signed_by, sealed


def _tables(store: Store, registry: Registry) -> Iterator[tuple[str, bytes]]:
    yield from (seals := {seal.name: seal.read_bytes() for seal in store.seals.glob("*")}).items()
    for record in registry.records().values():
        if record.table in seals:
            continue
        try:
            hardened = read_hardened(record.path, later_seal=False)
        except AscError:
            continue
        # Not whatever lies there now, which someone with the old key may have made.
        if hardened.name == record.table:
            yield record.table, hardened.own_table


def _switch(store: Store, keys: Keys) -> Keys:
    """It continues a rotation that was cut short."""
    if store.retiring_key.exists() and store.retiring_key.read_bytes() != keys.public:
        return keys
    following = Keys(secrets.token_bytes(KEY_SIZE))
    hand_over(store.path, keys, following)
    replace_file(store.retiring_key, keys.public, 0o644)
    # After a power cut, the new key alone would open no encrypted file.
    sync_folder(store.path)
    replace_file(store.key, following.secret, 0o600)
    return store.furnish()


def finish_rotation(store: Store, keys: Keys) -> set[str]:
    """Under the lock. If one has begun, returns the names of the tables that `keys` now seals."""
    if not store.retiring_key.exists():
        return set()
    registry, old, done = Registry(store), store.retiring_key.read_bytes(), set()
    registry.tidy()
    for name, table in _tables(store, registry):
        if is_signed_by(table, old):
            registry.keep_seal(name, table := sealed(table, keys))
        if is_signed_by(table, keys.public):
            done.add(name)
    if not registry.faults:
        store.retiring_key.unlink()
    return done


def _needs_the_old_key(record: Record, store: Store) -> bool:
    """The public key is enough to move a seal to a new key, but it opens no encrypted page."""
    if not os.path.exists(record.path):
        return bool(record.installation and record.installation.encryption)
    is_ours = belongs_to(record.path, store.path)
    return is_ours and (is_encrypted(record.path) or not store.public_key.exists())


def replace_missing_key(store: Store, even_if_needed: bool) -> bool:
    """Begins a rotation, and returns whether the key was missing."""
    if not store.misses_key:
        return False
    with store.lock():
        if not store.misses_key:
            return False
        records = Registry(store).records().values()
        needy = [record.path for record in records if _needs_the_old_key(record, store)]
        if needy and not even_if_needed:
            others = f" and {len(needy) - 1} more" if needy[1:] else ""
            raise AscError(
                f"{store.key} is missing, and {needy[0]}{others} would not start with a new one",
                "restore it, or if it is lost for good, run `asc rekey --lost-key`",
            )
        if (retired := store.path / RETIRED_KEYS_NAME).exists():
            # Should the old key turn up, it needs this file, which the next rotation rewrites.
            store.keep_previous(retired.name, retired)
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            os.link(store.public_key, store.retiring_key)
        store.make_key()
    return True


def prepare_store(store: Store, helpers: Iterable[str] = ()) -> Keys:
    """It also finishes a rotation, so that the store's programs have the present key's seal."""
    keys = store.prepare(helpers)
    if store.retiring_key.exists():
        with store.locked() as keys:
            finish_rotation(store, keys)
    return keys


def rotate_key(store: Store) -> dict[Path, bool]:
    """Says of each known program whether it has a seal with the new key."""
    with store.locked() as keys:
        registry = Registry(store)
        records = registry.records()
        if registry.faults:
            raise registry.faults[0]
        done = finish_rotation(store, _switch(store, keys))
    return {path: record.table in done for path, record in records.items() if path.exists()}


def check_rotatable(store: Store) -> None:
    """Fails unless the store has had a key, and the kernel doesn't hold that key."""
    if not (store.public_key.exists() or store.misses_key):
        raise AscError(f"the store {store.path} has no key yet", "check ASC_HOME")
    if back_end_of(store).daemon:
        raise AscError(
            "ascd has given the kernel the present key",
            "stop it meanwhile (systemctl stop ascd), and programs will use a tracer",
        )
