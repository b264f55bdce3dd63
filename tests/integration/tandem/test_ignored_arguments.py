"""Only what the kernel reads of a call is compared."""

import pytest

from tests.integration.tandem.pairs import PROGRAMS, assert_agree, build_both, deviation


@pytest.fixture(scope="module")
def pair(shared_lab):
    return build_both(shared_lab, PROGRAMS / "ignored_arguments.c")


def test_junk_that_the_kernel_ignores(shared_lab, pair):
    assert [shared_lab.check(program) for program in pair] == ["done\n"] * 2
    assert_agree(shared_lab, *pair, out="done\n")


def test_ignored_junk_against_a_trace(shared_lab, pair):
    recorded = shared_lab.asc("record", "-o", "trace", "--", pair[0])
    assert (recorded.status, recorded.out) == (0, "done\n")
    assert shared_lab.asc("replay", "trace", "--", pair[1]) == recorded


@pytest.mark.parametrize(
    "call",
    [
        *("open", "openat", "mknod", "mmap", "select", "poll", "utimensat"),
        *("rt_sigaction", "bind", "setsockopt"),
        *("setsockopt with a short value", "bind with a short address"),
    ],
)
def test_junk_that_the_kernel_reads(shared_lab, pair, call):
    err = deviation(shared_lab, *pair, call)["err"]
    assert "their arguments differ" in err
    assert f"(live): {call.split()[0]}(" in err
