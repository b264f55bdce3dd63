"""Only a change of meaning counts as an edit of a meta-policy."""

import pytest

from policygen.metapolicy.equivalence import is_edited

TEXT = "version: 1\ndeny: [mount]\nallow: [{call: open, path: /srv/a}]\n"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("\n", " # a comment\r\n", False),
        ("[mount]", "\n  - 'MOUNT'", False),
        ("call: open, path: /srv/a", "path: /srv/a, call: open", False),
        ("/srv/a", "/srv/A", True),
        ("mount", "mount, sync", True),
        ("[mount]", "[mount", True),
    ],
)
def test_is_edited(tmp_path, old, new, expected):
    (path := tmp_path / "meta.yaml").write_text(TEXT.replace(old, new))
    assert is_edited(path, TEXT) == expected
