"""What a command in a chroot inherits from the host."""

import os

from tests.support import MUST_RUN


def test_it_learns_whether_a_skip_is_a_failure(bootstrapped):
    assert bootstrapped.check(f"printenv {MUST_RUN}") == f"{os.environ.get(MUST_RUN, '')}\n"
