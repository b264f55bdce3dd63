"""Replaces a store's key.

Until every program has been sealed again, verifiers also accept signatures by the old key.
"""

import contextlib
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path

from asc.store.atomic_files import replace_file, sync_directory
from asc.store.programs import read_hardened
from asc.store.registry import Record, Registry
from asc.store.retired_keys import reencrypt_retired_keys
from asc.store.store import Store
from policygen.errors import AscError
from rewriter.format import KEY_SIZE, RETIRED_KEYS_NAME
from rewriter.keys import Keys
from rewriter.preamble import belongs_to, is_encrypted
from rewriter.table.seal import is_signed_by, sealed


def _tables(store: Store, registry: Registry) -> Iterator[tuple[str, bytes]]:
    """Yields the name and content of each table that needs the new key's seal."""
    seals = {seal.name: seal.read_bytes() for seal in store.seals.glob("*")}
    yield from seals.items()
    for record in registry.records().values():
        if record.table in seals:
            continue
        try:
            hardened = read_hardened(record.path, later_seal=False)
        except AscError:
            continue
        # A file with another table is skipped, because someone who has the old key may have forged
        # it.
        if hardened.name == record.table:
            yield record.table, hardened.own_table


def _switch_key(store: Store, keys: Keys) -> Keys:
    """Installs a new key and returns it, unless an interrupted rotation has already done so."""
    if store.retiring_key.exists() and store.retiring_key.read_bytes() != keys.public:
        return keys
    new = Keys(secrets.token_bytes(KEY_SIZE))
    reencrypt_retired_keys(store.path, keys, new)
    replace_file(store.retiring_key, keys.public, 0o644)
    # The retired keys must reach the disk first. After a power cut, the new key alone could decrypt
    # no existing program.
    sync_directory(store.path)
    replace_file(store.key, new.secret, 0o600)
    return store.populate()


def finish_rotation(store: Store, keys: Keys) -> set[str]:
    """Completes a rotation, if one has begun, and returns the tables that `keys` now seals.

    The caller must hold the store's lock.
    """
    if not store.retiring_key.exists():
        return set()
    registry, old, done = Registry(store), store.retiring_key.read_bytes(), set()
    registry.remove_temporary_files()
    for name, table in _tables(store, registry):
        if is_signed_by(table, old):
            table = sealed(table, keys)
            registry.save_seal(name, table)
        if is_signed_by(table, keys.public):
            done.add(name)
    if not registry.errors:
        store.retiring_key.unlink()
    return done


def _needs_the_old_key(record: Record, store: Store) -> bool:
    """Returns whether a program would be lost with the old secret key.

    The old public key is enough to move a seal to a new key, but not to decrypt a program.
    """
    if not os.path.exists(record.path):
        return bool(record.installation and record.installation.encryption)
    is_ours = belongs_to(record.path, store.path)
    return is_ours and (is_encrypted(record.path) or not store.public_key.exists())


def replace_missing_key(store: Store, even_if_needed: bool) -> bool:
    """Begins a rotation to a new key if the key is missing, and returns whether it was."""
    if not store.has_lost_key:
        return False
    with store.lock():
        if not store.has_lost_key:
            return False
        records = Registry(store).records().values()
        dependent = [record.path for record in records if _needs_the_old_key(record, store)]
        if dependent and not even_if_needed:
            first, *rest = dependent
            others = f" and {len(rest)} more" if rest else ""
            raise AscError(
                f"{store.key} is missing, and {first}{others} would not start with a new one",
                "restore it, or if it is lost for good, run `asc rekey --lost-key`",
            )
        if (retired := store.path / RETIRED_KEYS_NAME).exists():
            # If the old key is found again, it needs this file, which the next rotation overwrites.
            store.keep_previous(retired.name, retired)
        with contextlib.suppress(FileNotFoundError, FileExistsError):
            os.link(store.public_key, store.retiring_key)
        store.make_key()
    return True


def prepare_store(store: Store, helpers: Iterable[str] = ()) -> Keys:
    """Creates whatever the store lacks, finishes an interrupted rotation, and returns the keys."""
    keys = store.prepare(helpers)
    if store.retiring_key.exists():
        with store.locked() as keys:
            finish_rotation(store, keys)
    return keys


def rotate_key(store: Store) -> dict[Path, bool]:
    """Replaces the key, and returns for each known program whether the new key seals it."""
    with store.locked() as keys:
        registry = Registry(store)
        records = registry.records()
        if registry.errors:
            raise registry.errors[0]
        done = finish_rotation(store, _switch_key(store, keys))
    return {path: record.table in done for path, record in records.items() if path.exists()}


def check_rotatable(store: Store) -> None:
    """Fails if the store has never had a key."""
    if not (store.public_key.exists() or store.has_lost_key):
        raise AscError(f"the store {store.path} has no key yet", "check ASC_HOME")
