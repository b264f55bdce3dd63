"""A fingerprint is made from the most distinctive bytes of a secret."""

import pytest

from policygen.errors import AscError
from policygen.metapolicy.checks import Check
from rewriter.table.secret_fingerprints import distinctive_bytes, fingerprint_of

SECRET = b"0123456789abcdef"


def check_for(directory, content):
    (directory / "secret").write_bytes(content)
    return Check("secret", (str(directory / "secret"),), ("store",), (), 60, "meta.yaml:2")


@pytest.mark.parametrize("content", [SECRET, SECRET[:8] * 3 + SECRET[8:] + b"\r\n"])
def test_a_repetitive_start_and_the_line_end_are_skipped(tmp_path, content):
    assert distinctive_bytes(check_for(tmp_path, content)) == SECRET


@pytest.mark.parametrize(("content", "phrase"), [(SECRET[1:], "16 bytes"), (b"ab" * 20, "uniform")])
def test_a_weak_secret_is_refused(tmp_path, content, phrase):
    with pytest.raises(AscError, match=phrase):
        distinctive_bytes(check_for(tmp_path, content))


def test_each_fingerprint_has_its_own_key(tmp_path):
    check = check_for(tmp_path, SECRET)
    assert fingerprint_of(check).digest != fingerprint_of(check).digest
