"""Replaces a store's key. Until all is sealed again, verifiers also accept the old signatures."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from policygen.errors import AscError
from rewriter.files import replace_file, sync_folder
from rewriter.format import KEY_SIZE, RETIRING_KEY_NAME
from rewriter.hardened import read_hardened
from rewriter.keys import Keys
from rewriter.recipients import hand_over
from rewriter.registry import Registry
from rewriter.store import Store
from rewriter.tags import is_signed_by, sealed


def _tables(store: Store, registry: Registry) -> Iterator[tuple[str, bytes]]:
    for record in registry.records().values():
        if (seal := store.seals / record.table).exists():
            yield record.table, seal.read_bytes()
            continue
        try:
            hardened = read_hardened(record.path, later_seal=False)
        except AscError:
            continue
        # Not whatever lies there now, which someone with the old key may have made.
        if hardened.name == record.table:
            yield record.table, hardened.own_table


def _switch(store: Store, keys: Keys) -> tuple[bytes, Keys]:
    """Returns the old public key and the new keys. It continues a rotation that was cut short."""
    retiring = store.path / RETIRING_KEY_NAME
    if retiring.exists() and (old := retiring.read_bytes()) != keys.public:
        return old, keys
    following = Keys(secrets.token_bytes(KEY_SIZE))
    hand_over(store.path, keys, following)
    replace_file(retiring, keys.public, 0o644)
    # After a power cut, the new key alone would open no encrypted file.
    sync_folder(store.path)
    replace_file(store.path / "key", following.secret, 0o600)
    return keys.public, store.furnish()


def rotate_key(store: Store) -> dict[Path, bool]:
    """Says of each known program whether it has a seal with the new key."""
    with store.locked() as keys:
        registry = Registry(store)
        records = registry.records()
        if registry.faults:
            raise registry.faults[0]
        old, keys = _switch(store, keys)
        done = set()
        for name, table in _tables(store, registry):
            if is_signed_by(table, old):
                registry.keep_seal(name, table := sealed(table, keys))
            if is_signed_by(table, keys.public):
                done.add(name)
        (store.path / RETIRING_KEY_NAME).unlink()
        registry.tidy()
    return {path: record.table in done for path, record in records.items() if path.exists()}
