"""Runs test_trace_file.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

PARTS = (
    "base/common",
    "shared/capture/record",
    "features/replay/trace_file",
)


def test_a_damaged_trace_is_refused(lab):
    sources = (CHECKOUT / f"monitor/{part}.c" for part in PARTS)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE", "-lsodium")
    program = build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options)
    assert lab.check(program) == "passed\n"
