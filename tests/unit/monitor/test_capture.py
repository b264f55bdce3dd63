"""Runs test_capture.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

PARTS = (
    "base/array",
    "base/common",
    "shared/capture/held_signals",
    "shared/capture/record",
    "shared/capture/significance",
    "shared/capture/tokens",
)


def test_records_tokens_and_held_signals(lab):
    sources = (CHECKOUT / f"monitor/{part}.c" for part in PARTS)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE", "-lsodium")
    program = build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options)
    assert lab.check(program) == "passed\n"
