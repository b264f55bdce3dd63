"""The bound keeps up with the C code whose calls it has to let through."""

import re

from policygen.children.bound import FOR_ADMISSION, FOR_ANY_PROGRAM, FOR_DAEMONS, OPTIONAL
from policygen.syscalls.table import NUMBERS
from tests.support.paths import CHECKOUT

# These start or serve a helper, which no child of a program with `children` does by itself.
FOR_HELPERS = ("recorder/", "support/spawn.c", "support/pages.c")


def test_a_hardened_child_may_make_each_call_of_its_runtime():
    sources = (CHECKOUT / "runtime").rglob("*.c")
    texts = (s.read_text() for s in sources if not any(part in str(s) for part in FOR_HELPERS))
    made = {name for text in texts for name in re.findall(r"SYSCALL\((\w+)[,)]", text)}
    survived = {*FOR_ANY_PROGRAM, *FOR_ADMISSION, *FOR_DAEMONS, *(c.number for c in OPTIONAL)}
    assert len(made) > 30
    assert not {name for name in made if NUMBERS[name] not in survived}


def test_a_child_may_make_the_calls_of_a_newer_libc():
    source = (CHECKOUT / "kernel-verifier/admission/equivalents_x86_64.c").read_text()
    newer = re.findall(r"(?:\.newer = |^ +)ASC_NR_(\w+)", source, re.MULTILINE)
    assert newer
    assert {NUMBERS[name] for name in newer} <= FOR_ANY_PROGRAM.keys()
