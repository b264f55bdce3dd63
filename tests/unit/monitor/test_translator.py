"""Runs test_translator.c under the sanitizers."""

from pathlib import Path

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

SOURCES = (
    "programs/translator/clone/undefined.c",
    "programs/translator/taint/record.c",
    "programs/translator/x86_64/emit.c",
)


def test_the_encoder_the_records_and_undefined_bytes(lab):
    sources = (CHECKOUT / "monitor" / source for source in SOURCES)
    options = (f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE")
    result = lab.run(build_sanitized(lab, Path(__file__).with_suffix(".c"), *sources, *options))
    assert (result.status, result.err) == (0, "")
