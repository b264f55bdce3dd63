"""Runs test_tandem.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

PARTS = (
    "base/array",
    "base/common",
    "base/list",
    "shared/capture/record",
    "shared/capture/significance",
    "shared/capture/types_x86_64",
    "programs/tandem/canonical",
    "programs/tandem/comparator",
    "programs/tandem/compare",
    "programs/tandem/rewrites",
    "programs/tandem/streams",
)


def test_the_comparison_and_its_rules(lab):
    sources = (CHECKOUT / f"monitor/{part}.c" for part in PARTS)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE", "-lsodium")
    program = build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options)
    assert lab.check(program) == "passed\n"
