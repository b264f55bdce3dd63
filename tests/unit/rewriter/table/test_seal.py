"""A seal covers the whole table, and ties each descriptor to its program."""

from ctypes import sizeof

import pytest

from rewriter.format import Descriptor, Flag, Header, Object, Seal, octets
from rewriter.keys import Keys
from rewriter.table.seal import header_of, is_signed_by, is_undamaged, sealed

KEYS, OTHER_KEYS = Keys(b"a" * 32), Keys(b"b" * 32)


def table(digest=bytes(32)):
    header = Header(object_count=1, descriptor_count=1)
    return b"".join(map(bytes, (Seal(), header, Object(octets(digest)), Descriptor(0x1000, 0, 39))))


@pytest.mark.parametrize("keys", [KEYS, None])
def test_damage_is_noticed_with_and_without_keys(keys):
    result = sealed(table(), keys)
    assert is_undamaged(result)
    assert bool(header_of(result).flags & Flag.UNSEALED) == (keys is None)
    for offset in (0, *range(sizeof(Seal), len(result), 13)):
        damaged = bytearray(result)
        damaged[offset] ^= 1
        assert not is_undamaged(bytes(damaged)), offset


def test_a_new_seal_replaces_the_old():
    result = sealed(sealed(table(), OTHER_KEYS), KEYS)
    assert result == sealed(table(), KEYS)
    assert is_signed_by(result, KEYS.public)
    assert not is_signed_by(result, OTHER_KEYS.public)


def test_a_descriptors_tag_depends_on_the_program():
    first, second = (sealed(table(digest), KEYS) for digest in (b"1" * 32, b"2" * 32))
    assert first[-sizeof(Descriptor) :] != second[-sizeof(Descriptor) :]
