"""Files in a staging root count as installed, and never stand for the host's."""

from pathlib import Path

import pytest

from policygen.elf.staging import installed_path, staged_file, staged_matches, staging
from policygen.errors import AscError


@pytest.fixture
def tree(tmp_path):
    root = tmp_path.resolve() / "root"
    (root / "usr/bin").mkdir(parents=True)
    (root / "usr/bin/app").touch()
    with staging([root]):
        yield root


def test_paths_map_between_the_root_and_the_installed_system(tree):
    assert installed_path(tree / "usr/bin/app") == Path("/usr/bin/app")
    assert installed_path(tree.parent / "other") is None
    assert staged_matches(Path("/etc"), "/usr/bin/a*") == [tree / "usr/bin/app"]


def test_an_absolute_symlink_stays_in_the_root(tree):
    (tree / "link").symlink_to("/usr/bin/app")
    assert staged_file(tree / "link") == tree / "usr/bin/app"


def test_a_symlink_out_of_the_root_is_refused(tree):
    (tree / "link").symlink_to("../outside")
    with pytest.raises(AscError, match="leads out of"):
        staged_file(tree / "link")
