"""A rule follows a symlink only if the program couldn't have made it."""

import pytest

from policygen.errors import AscError
from policygen.metapolicy.document import Line
from policygen.metapolicy.symlinks import LinkResolver


def resolve(directory, pattern, writable=()):
    return LinkResolver(writable).resolve(f"{directory}/{pattern}", Line(directory, 1, ""))


def test_a_link_is_followed_unless_the_program_may_write_there(tmp_path):
    (tmp_path / "link").symlink_to("real")
    assert resolve(tmp_path, "link/*.log") == [f"{tmp_path}/real/*.log"]
    assert resolve(tmp_path, "link") == [f"{tmp_path}/real", f"{tmp_path}/link"]
    with pytest.raises(AscError, match="may have made"):
        resolve(tmp_path, "link/*.log", writable=[f"{tmp_path}/**"])


def test_a_loop_is_reported(tmp_path):
    (tmp_path / "link").symlink_to("link")
    with pytest.raises(AscError, match="loop"):
        resolve(tmp_path, "link")
