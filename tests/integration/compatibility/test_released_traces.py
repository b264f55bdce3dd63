"""Traces from the last release hold arguments that the kernel ignores, and so must a replay."""

import pytest

from tests.integration.tandem.pairs import PROGRAMS, build_both
from tests.support.paths import ASC

pytestmark = pytest.mark.slow


def test_they_are_ignored_in_its_traces_too(lab, release):
    # That release couldn't record a failed capget, or a buffer count with junk in its upper half.
    old, new = build_both(lab, PROGRAMS / "ignored_arguments.c", "-DFOR_RELEASE")
    assert release("record", "-o", "trace", "--", old) == "done\n"
    assert lab.check(ASC, "replay", "trace", "--", new) == "done\n"
