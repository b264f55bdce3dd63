"""A program can be encrypted only for a well-formed key, and only its owner can decrypt it."""

import pytest
from nacl.public import PublicKey

from policygen.errors import AscError
from rewriter.keys import Keys
from rewriter.recipients import as_text, box_for, from_text, open_box

OWNER, OTHER = Keys(b"a" * 32).identity, Keys(b"b" * 32).identity
TEXT = as_text(OWNER.public_key)


def test_only_the_owner_opens_a_box():
    box = box_for(from_text(TEXT), b"page key")
    assert open_box(box, [OTHER, OWNER]) == b"page key"
    assert open_box(box, [OTHER]) is None


@pytest.mark.parametrize(
    "text", [TEXT[:-2], TEXT[4:], f"asc1{TEXT[6:]}{TEXT[4:6]}", as_text(PublicKey(bytes(32)))]
)
def test_a_mistyped_or_weak_key_is_refused(text):
    with pytest.raises(AscError, match="mistyped"):
        from_text(text)
