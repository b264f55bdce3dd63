"""Handles the public keys that programs are encrypted for, and libsodium's sealed boxes."""

import contextlib
import hashlib
from collections.abc import Iterable

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, PublicKey, SealedBox

from policygen.errors import AscError
from rewriter.format import KEY_SIZE

_PREFIX = "asc1"


def as_text(recipient: PublicKey) -> str:
    """Formats a key with a checksum, since nobody could decrypt a program for a mistyped key."""
    key = bytes(recipient)
    return _PREFIX + (key + hashlib.blake2b(key, digest_size=4).digest()).hex()


def from_text(text: str) -> PublicKey:
    with contextlib.suppress(ValueError, CryptoError):
        recipient = PublicKey(bytes.fromhex(text.removeprefix(_PREFIX))[:KEY_SIZE])
        # libsodium refuses to encrypt for the few weak keys whose boxes anyone could open.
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
