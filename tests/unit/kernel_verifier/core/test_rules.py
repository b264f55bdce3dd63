"""Runs test_rules.c under the sanitizers."""

from pathlib import Path

from tests.support.sanitizers import build_sanitized


def test_paths_addresses_states_and_bypasses(lab):
    assert lab.check(build_sanitized(lab, Path(__file__).with_suffix(".c"))) == ""
