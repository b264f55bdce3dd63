"""Derives a store's keys from its secret, and hashes original files."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from nacl.bindings import crypto_generichash_blake2b_salt_personal as generichash
from nacl.public import PrivateKey
from nacl.signing import SigningKey

from rewriter.format import (
    DIGEST_SIZE,
    KEY_SIZE,
    MAC_KEY_LABEL,
    RECIPIENT_KEY_LABEL,
    SIGNING_KEY_LABEL,
    TAG_SIZE,
)


@dataclass(frozen=True)
class Keys:
    secret: bytes = field(repr=False)

    @cached_property
    def _mac_key(self) -> bytes:
        return generichash(MAC_KEY_LABEL, KEY_SIZE, self.secret)

    @cached_property
    def _signing_key(self) -> SigningKey:
        return SigningKey(generichash(SIGNING_KEY_LABEL, KEY_SIZE, self.secret))

    @cached_property
    def identity(self) -> PrivateKey:
        """The private key that decrypts the programs which were encrypted for this store."""
        return PrivateKey(generichash(RECIPIENT_KEY_LABEL, KEY_SIZE, self.secret))

    @property
    def public(self) -> bytes:
        return bytes(self._signing_key.verify_key)

    def tag(self, *parts: bytes) -> bytes:
        return generichash(b"".join(parts), TAG_SIZE, self._mac_key)

    def sign(self, message: bytes) -> bytes:
        return self._signing_key.sign(message).signature


def file_hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=DIGEST_SIZE).digest()
