"""An allowed open stops only once, and the program can't tell how it got its registers back."""

import errno
import os
import resource
from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT

RULES = 'allow: [{call: open, path: ["$LAB/t", "$LAB/t/**"], access: [read, write]}]'
RUNNER = "int main(int n, char **a) { execv(a[1], a + 1); }"
DEEP = "t/" + "/".join(["d" * 250] * 14)

pytestmark = pytest.mark.tracer_only("the LSM stops no call")


@pytest.fixture(scope="module")
def openers(shared_lab):
    return shared_lab.pair(CHECKOUT / "tests/programs/opener.c", meta=RULES, name="opener")


@pytest.fixture(scope="module")
def runner(shared_lab):
    return shared_lab.pair(RUNNER, meta=RULES, name="runner")[1]


@pytest.fixture
def tree(shared_harness):
    return shared_harness.fresh("t", {"file": "", "link": Path("file"), DEEP[2:]: ""})


@pytest.mark.parametrize(
    ("test", "path", "result"),
    [
        ("stops", "{}/file", 3),
        ("stops", "{}/link", 3),
        ("stops", "{}/missing", -errno.ENOENT),
        ("stops", "t/file", 3),
        ("stops", "t/missing", -errno.ENOENT),
        ("stops with a dirfd", "file", 4),
        ("stops with a thread", "{}/file", 3),
        ("stops with a thread and a dirfd", "file", 4),
    ],
)
def test_an_open_stops_once(shared_lab, openers, tree, test, path, result):
    outputs = [shared_lab.check(program, test, path.format(tree)) for program in openers]
    assert outputs == [f"{result} 0", f"{result} 1"]


def test_a_childs_open_stops_once(shared_lab, openers, runner, tree):
    for child in openers:
        assert shared_lab.check(runner, child, "stops", tree / "file") == "3 1"


@pytest.mark.parametrize("name", ["file", "link", "missing/file", "file/below"])
def test_each_kind_of_open_keeps_the_registers(shared_lab, openers, tree, name):
    shared_lab.same(*openers, "calls", tree / name)


def test_no_signal_handler_sees_the_trampoline(shared_lab, openers, tree):
    shared_lab.same(*openers, "signals", tree / "link")


def test_another_call_cannot_pass_for_a_repeated_open(shared_lab, openers, tree):
    shared_lab.same(*openers, "mark", tree / "file")


def test_a_blocked_open_is_interrupted_and_restarted(shared_lab, openers, tree):
    os.mkfifo(tree / "fifo")
    shared_lab.same(*openers, "fifo", tree / "fifo")


@pytest.mark.parametrize("test", ["filter", "filter by prctl"])
def test_a_programs_own_filter_sees_the_real_site(shared_lab, openers, runner, tree, test):
    for command in ((openers[1],), (runner, openers[0])):
        assert shared_lab.check(*command, test, tree / "file") == "3 2"


@pytest.mark.parametrize("test", ["sleepers", "spinner"])
def test_threads_that_never_stop_again_hold_up_nobody(shared_lab, openers, tree, test):
    """The sleepers' paths would fill the argument buffer, and each open shares the name lock."""
    shared_lab.same(*openers, test, DEEP)


def test_an_open_stops_twice_if_the_file_size_limit_leaves_no_room(shared_lab, openers, tree):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert shared_lab.check(openers[1], "stops", tree / "file", preexec_fn=limit) == "3 2"


def test_only_the_trampolines_code_is_executable(harness):
    with harness.harden(RULES).run() as driver:
        assert driver.opens("/") == "EACCES"
        lines = Path(f"/proc/{driver.process.pid}/maps").read_text().splitlines()
        mappings = [line.split() for line in lines if "/memfd:asc " in line]
        assert sorted(fields[1] for fields in mappings) == ["r--s", "r--s", "r-xp"]
        addresses, _, offset, *_ = next(fields for fields in mappings if fields[1] == "r-xp")
        start = int(addresses.split("-")[0], 16)
        # Neither call brings another page of the file into the executable mapping.
        assert driver.remap_file_pages(start, 4096, 0, 0, 0) == "EINVAL"
        assert driver.mremap(start, 4096, 8192, 1) > 0
        assert int(offset, 16) == max(int(fields[2], 16) for fields in mappings)
