"""Seals a table. kernel-verifier/core/mac.c checks the same tags."""

import hashlib
import struct
from ctypes import sizeof

from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from rewriter import format as stored
from rewriter.format import Descriptor, Flag, Header, Object, Rule, Seal, octets
from rewriter.keys import Keys


def header_of(table: bytes) -> Header:
    return Header.from_buffer_copy(table, sizeof(Seal))


def table_name(table: bytes) -> str:
    """Returns the name under which the store keeps a later seal that replaces this table."""
    return hashlib.blake2b(table, digest_size=stored.DIGEST_SIZE).hexdigest()


def _checksum(body: bytes) -> bytes:
    return (
        hashlib.blake2b(body, digest_size=stored.SIGNATURE_SIZE).digest().ljust(sizeof(Seal), b"\0")
    )


def sealed(table: bytes, keys: Keys | None) -> bytes:
    """Returns the table with a new seal. Without keys it is marked unsealed and gets a checksum."""
    body = bytearray(table[sizeof(Seal) :])
    header = Header.from_buffer(body)
    if keys is None:
        header.flags |= Flag.UNSEALED
        return _checksum(bytes(body)) + body

    header.public_key = octets(keys.public)
    objects = (Object * header.object_count).from_buffer(body, sizeof(header))
    start = sizeof(header) + sizeof(objects)
    descriptors = (Descriptor * header.descriptor_count).from_buffer(body, start)
    rules = (Rule * header.rule_count).from_buffer(body, start + sizeof(descriptors))
    for index, descriptor in enumerate(descriptors):
        digests = (bytes(objects[owner].digest) for owner in (0, descriptor.object))
        own = rules[descriptor.first_rule : descriptor.first_rule + descriptor.rule_count]
        fields = bytes(descriptor)[: Descriptor.tag.offset]
        context = (stored.DESCRIPTOR_LABEL, struct.pack("<I", index), *digests)
        descriptor.tag = octets(keys.tag(*context, fields, *map(bytes, own)))
    signature = keys.sign(bytes(body))
    return signature + keys.tag(stored.HEADER_LABEL, signature, bytes(body)) + body


def is_signed_by(table: bytes, public_key: bytes) -> bool:
    try:
        VerifyKey(public_key).verify(table[sizeof(Seal) :], table[: stored.SIGNATURE_SIZE])
    except (BadSignatureError, ValueError):
        return False
    return True


def is_undamaged(table: bytes) -> bool:
    """Whether the table matches its own checksum or public key. That doesn't show who made it."""
    header = header_of(table)
    if header.flags & Flag.UNSEALED:
        return table.startswith(_checksum(table[sizeof(Seal) :]))
    return is_signed_by(table, bytes(header.public_key))
