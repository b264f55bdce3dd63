"""Keeps a store's earlier decryption keys, so that programs encrypted for them still start."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from nacl.bindings import crypto_box_SEALBYTES
from nacl.public import PrivateKey

from asc.store.atomic_files import replace_file
from rewriter.format import KEY_SIZE, RETIRED_KEYS_NAME
from rewriter.keys import Keys
from rewriter.recipients import box_for, open_box

_ENTRY_SIZE = crypto_box_SEALBYTES + KEY_SIZE


def _entries(store: Path) -> list[bytes]:
    path = store / RETIRED_KEYS_NAME
    content = path.read_bytes() if os.path.isfile(path) else b""
    return [content[at : at + _ENTRY_SIZE] for at in range(0, len(content), _ENTRY_SIZE)]


def _identities(store: Path, keys: Keys) -> Iterator[PrivateKey]:
    yield keys.identity
    for entry in _entries(store):
        if secret := open_box(entry, [keys.identity]):
            yield PrivateKey(secret)


def identities_of(store: Path) -> list[PrivateKey]:
    """Returns the store's current and retired decryption keys, or none if they are unreadable.

    The store's path comes from a hardened file, so it may not be a store at all.
    """
    with contextlib.suppress(OSError):
        if os.path.isfile(key := store / "key") and key.stat().st_size == KEY_SIZE:
            return list(_identities(store, Keys(key.read_bytes())))
    return []


def reencrypt_retired_keys(store: Path, current: Keys, new: Keys) -> None:
    """Prepares for a key change. Afterwards, either key opens all of the store's earlier keys."""
    identities = [bytes(identity) for identity in _identities(store, current)]
    boxes = [box_for(current.identity.public_key, identity) for identity in identities[1:]]
    boxes += (box_for(new.identity.public_key, identity) for identity in identities)
    replace_file(store / RETIRED_KEYS_NAME, b"".join(boxes), 0o600)
