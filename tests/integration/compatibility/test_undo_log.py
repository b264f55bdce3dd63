"""An undo log that the last release has left is recovered."""

import pytest

from tests.integration.checks.test_recovery import CHANGES, FILES, PENDING, as_at_the_check
from tests.integration.checks.workdir import Workdir, kill_tracer, prepare_file_tool, tree

pytestmark = pytest.mark.slow


def test_the_next_start_after_an_upgrade_recovers_it(lab, release):
    meta = prepare_file_tool(lab)
    file_tool = release.harden(lab / "file_tool", meta)
    workdir = Workdir(lab, files=FILES)
    with workdir.ahead(file_tool, PENDING, *CHANGES) as process:
        kill_tracer(process)
    release.upgrade_asc()

    result = workdir.run(file_tool, "say|again")
    assert (result.out, "kept a list and copies in" in result.err) == ("again\n", True), result
    assert tree(workdir.work) == as_at_the_check(lab)
    assert workdir.kept("later")["d/c"].read_text() == "other"
