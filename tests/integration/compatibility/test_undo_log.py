"""An undo log that the last release has left is recovered."""

import pytest

from tests.integration.checks.office import Office, kill_tracer, prepare_clerk, tree
from tests.integration.checks.test_recovery import CHANGES, FILES, PENDING, as_at_the_check

pytestmark = pytest.mark.slow


def test_the_next_start_after_an_upgrade_recovers_it(lab, release):
    meta = prepare_clerk(lab)
    clerk = release.harden(lab / "clerk", meta)
    office = Office(lab, files=FILES)
    with office.ahead(clerk, PENDING, *CHANGES) as process:
        kill_tracer(process)
    release.upgrade_asc()

    result = office.run(clerk, "say|again")
    assert (result.out, "kept a list and copies in" in result.err) == ("again\n", True), result
    assert tree(office.work) == as_at_the_check(lab)
    assert office.kept("later")["d/c"].read_text() == "other"
