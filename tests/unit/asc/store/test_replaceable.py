"""Which existing files a command's output may replace."""

import pytest

from asc.store.replaceable import check_replaceable, signature_check
from policygen.errors import AscError


def check(path):
    check_replaceable(path, "figure", signature_check(b"<svg", b"asc"), "-o")


@pytest.mark.parametrize("text", ["<svg>mine</svg>", "asc <svg>"])
def test_a_file_needs_every_signature_or_no_content(tmp_path, text):
    check(path := tmp_path / "out")
    for replaceable in ("", "\n<svg>asc</svg>"):
        path.write_text(replaceable)
        check(path)
    path.write_text(text)
    with pytest.raises(AscError, match="is not a figure"):
        check(path)


def test_a_dangling_symlink_is_kept(tmp_path):
    (tmp_path / "out").symlink_to("unmounted/file")
    with pytest.raises(AscError, match="not a regular file"):
        check(tmp_path / "out")
