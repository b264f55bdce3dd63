"""Rewriting a file that its user also edits."""

import os
import stat

from asc.store.file_metadata import rewrite_text


def test_an_edited_file_keeps_its_mode_and_its_symlinks_and_gets_a_new_time(tmp_path):
    file, link = tmp_path / "policy.yaml", tmp_path / "link.yaml"
    file.write_text("old")
    file.chmod(0o640)
    os.utime(file, (0, 0))
    link.symlink_to(file)

    rewrite_text(link, "new")

    assert link.is_symlink()
    assert file.read_text() == "new"
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    assert file.stat().st_mtime > 0


def test_a_new_file_is_readable_by_all(tmp_path):
    rewrite_text(file := tmp_path / "policy.yaml", "new")
    assert (file.read_text(), stat.S_IMODE(file.stat().st_mode)) == ("new", 0o644)
