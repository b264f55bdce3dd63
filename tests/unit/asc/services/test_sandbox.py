"""The drop-in lifts what a policy's back end needs of the unit's sandbox, and no more."""

from pathlib import Path

import pytest

from asc.services.enforcement import enforcement_of
from asc.services.sandbox import openings
from asc.services.unit_files import parse_assignments
from asc.store.programs import read_hardened

NO_LANDLOCK = "[Service]\nSystemCallFilter=~landlock_create_ruleset\n"


@pytest.mark.parametrize(
    ("meta", "lines"),
    [("deny: [ptrace]", []), ("signals: own", ["SystemCallFilter=landlock_create_ruleset"])],
)
def test_own_signals_need_landlocks_calls(lab, meta, lines):
    policies = [read_hardened(lab.harden(lab.compile("int main(void) {}"), meta)).policy]
    means = enforcement_of(policies, lab.store)
    needed = openings(parse_assignments([NO_LANDLOCK]), policies, means, lab.store, Path("/"))
    assert list(map(str, needed)) == lines
