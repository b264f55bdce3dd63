"""A file name that will differ in the next run becomes a pattern."""

import pytest

from policygen.learning.observations import Run
from policygen.learning.wildcards import pattern_for
from policygen.syscalls.operations import Access


@pytest.mark.parametrize(
    ("path", "is_private", "expected"),
    [
        ("/gone/sortAb3xYz", True, "/gone/sor*"),
        ("/gone/tmpabcdef", True, "/gone/tmp*"),
        ("/gone/my_app_a1b2c3d4.json", False, "/gone/my*.json"),
        ("/gone/0000000012", False, "/gone/*"),
        ("/gone/temp-4242.rdb", False, "/gone/temp-*.rdb"),
        ("/gone/42420/a*b", False, r"/gone/42420/a\*b"),
        ("/gone/settings.lock", False, "/gone/settings.lock"),
        ("/proc/self/task/77/comm", False, "/proc/self/task/*/comm"),
        ("/gone/tmp.dx9Kq2LmZp", True, "/gone/tmp.*"),
        ("/gone/job-0b9e6f1c-7a52-4c1e-9d3f-2a6b8c4e5f70.part", False, "/gone/job-*.part"),
        ("/gone/thread.4250", False, "/gone/thread.*"),
        ("/gone/#0", False, "/gone/#*"),
    ],
)
def test_names_that_will_differ(path, is_private, expected):
    run = Run(
        pids={4242},
        ids=range(4242, 4260),
        created={path},
        made_privately={path} if is_private else set(),
    )
    assert pattern_for(path, Access.WRITE, run) == expected
