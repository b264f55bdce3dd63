"""Runs test_admit.c under the sanitizers."""

from pathlib import Path

from tests.support.sanitizers import build_sanitized


def test_a_memory_map_and_a_table_give_the_policy(lab):
    assert lab.check(build_sanitized(lab, Path(__file__).with_suffix(".c"))) == "passed\n"
