"""Runs test_filter.c under the sanitizers."""

from pathlib import Path

from tests.support.sanitizers import build_sanitized


def test_the_kernel_runs_each_filter_as_the_rule_check_decides(lab):
    assert lab.check(build_sanitized(lab, Path(__file__).with_suffix(".c"))) == "agreed\n"
