"""Runs the C unit tests of the rules' and the scans' modules under the sanitizers."""

from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT
from tests.support.sanitizers import build_sanitized

# Each module has a program test_MODULE.c. These are the sources that the program tests.
SOURCES = {
    "guess": ["shared/paths/guess.c"],
    "name_lock": ["features/rules/name_lock.c", "shared/paths/walk.c", "shared/paths/guess.c"],
    "queue": ["shared/workers/queue.c"],
    "trampoline": ["features/rules/trampoline_code_x86_64.S"],
    "undo_log": ["shared/undo/undo_log.c"],
    "walk": ["shared/paths/walk.c", "shared/paths/guess.c"],
}


@pytest.mark.parametrize("module", SOURCES)
def test_module(lab, module):
    program = build_sanitized(
        lab,
        Path(__file__).with_name(f"test_{module}.c"),
        *(CHECKOUT / "monitor" / source for source in SOURCES[module]),
        CHECKOUT / "build/hosted/monitor/base.a",
        CHECKOUT / "build/hosted/kernel-verifier/seal.a",
        *(f"-I{CHECKOUT}/monitor", "-D_GNU_SOURCE", "-lsodium"),
    )
    assert lab.check(program, cwd=lab.workspace()) == ""
