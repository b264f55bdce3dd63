"""Runs test_simulator.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

SOURCES = (
    "base/array.c",
    "base/common.c",
    *(f"programs/simulator/{name}.c" for name in ("cache", "frames", "lackey", "pager")),
)


def test_the_memories_the_reader_and_the_pager(lab):
    sources = (CHECKOUT / "monitor" / source for source in SOURCES)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE")
    result = lab.run(build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options))
    assert (result.status, result.err) == (0, "")
