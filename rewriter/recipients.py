"""The keys for which programs are encrypted: a store's present one, and those that it has had."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from nacl.bindings import crypto_box_SEALBYTES
from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from asc.store.atomic_files import replace_file
from policygen.errors import AscError
from rewriter.format import KEY_SIZE, RETIRED_KEYS_NAME
from rewriter.keys import Keys

_PREFIX = "asc1"
_ENTRY_SIZE = crypto_box_SEALBYTES + KEY_SIZE


def as_text(recipient: PublicKey) -> str:
    """With a checksum, since nobody could decrypt for a mistyped key."""
    key = bytes(recipient)
    return _PREFIX + (key + hashlib.blake2b(key, digest_size=4).digest()).hex()


def from_text(text: str) -> PublicKey:
    with contextlib.suppress(ValueError, CryptoError):
        recipient = PublicKey(bytes.fromhex(text.removeprefix(_PREFIX))[:KEY_SIZE])
        # libsodium refuses the few keys that anyone could open.
        if as_text(recipient) == text and box_for(recipient, b""):
            return recipient
    raise AscError(
        f"{text} is not a host's public key, or is mistyped",
        "give the line that `asc key` prints on the other host",
    )


def box_for(recipient: PublicKey, content: bytes) -> bytes:
    return SealedBox(recipient).encrypt(content)


def open_box(box: bytes, identities: Iterable[PrivateKey]) -> bytes | None:
    for identity in identities:
        with contextlib.suppress(CryptoError):
            return SealedBox(identity).decrypt(box)
    return None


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
    """None at all if this user can't read the store's key. A file may name any store."""
    with contextlib.suppress(OSError):
        if os.path.isfile(key := store / "key") and key.stat().st_size == KEY_SIZE:
            return list(_identities(store, Keys(key.read_bytes())))
    return []


def hand_over(store: Path, present: Keys, following: Keys) -> None:
    """Before a key is replaced. Either one then opens all that was ever encrypted for the store."""
    identities = [bytes(identity) for identity in _identities(store, present)]
    boxes = [box_for(present.identity.public_key, identity) for identity in identities[1:]]
    boxes += (box_for(following.identity.public_key, identity) for identity in identities)
    replace_file(store / RETIRED_KEYS_NAME, b"".join(boxes), 0o600)
