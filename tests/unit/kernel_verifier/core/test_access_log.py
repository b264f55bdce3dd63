"""Runs test_access_log.c under the sanitizers."""

from pathlib import Path

from tests.support.sanitizers import build_sanitized


def test_the_access_log_is_judged_correctly_in_any_interleaving(lab):
    assert lab.check(build_sanitized(lab, Path(__file__).with_suffix(".c"))) == "agreed\n"
