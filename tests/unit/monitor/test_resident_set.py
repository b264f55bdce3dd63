"""Runs test_resident_set.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

SOURCES = ("features/paging/resident_set.c",)


def test_evictions_and_turns(lab):
    sources = (CHECKOUT / "monitor" / source for source in SOURCES)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE")
    result = lab.run(build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options))
    assert (result.status, result.err) == (0, "")
