"""The call uses the very object that was checked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from policygen.syscalls.table import NUMBERS
from tests.support.paths import CHECKOUT
from tests.support.results import KILLED
from tests.support.syscall_driver import CWD, SyscallDriver

RULES = 'allow: [{call: open, path: "$LAB/t/in/**", access: [read, write]}]'
TREE = {"in/dir/file": "", "in/link": Path("../out"), "out/file": "secret"}


@pytest.fixture(scope="module")
def racers(shared_lab):
    return shared_lab.use_own_store().pair(CHECKOUT / "tests/programs/racer.c", meta=RULES)


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(RULES)


def race(harness, program, kind, use, tries, tree=None):
    tree = tree or harness.fresh("t", TREE)
    with (tree / "out/file").open() as secret:
        output = subprocess.run(
            [program, kind, use, str(tries), "in/dir/file", "in/dir"],
            stdin=secret,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            check=True,
            **harness.lab.options(cwd=tree),
        ).stdout
    return tuple(map(int, output.split()))


@pytest.mark.slow_cases("100000")
@pytest.mark.parametrize(
    ("kind", "use", "tries"),
    [
        ("string", "open", 100_000),
        ("symlink", "open", 100_000),
        ("string", "chmod", 10_000),
        ("symlink", "chmod", 100_000),
        ("descriptor", "open", 10_000),
        ("descriptor", "fchmod", 10_000),
        ("descriptor", "reopen", 10_000),
        ("directory", "chmod", 10_000),
    ],
)
def test_a_thread_never_wins(shared_harness, racers, kind, use, tries):
    assert race(shared_harness, racers[0], kind, use, 10**8)[0] == 1
    wins, successes = race(shared_harness, racers[1], kind, use, tries)
    assert (wins, successes > 0) == (0, True)


def test_another_process_never_wins_an_open(shared_harness, racers):
    swap = f"ctypes.CDLL(None).syscall({NUMBERS['renameat2']}, {CWD}, a, {CWD}, b, 2)"
    script = f"import ctypes, sys\na, b = map(str.encode, sys.argv[1:])\nwhile True: {swap}"
    # Made once, since the swapper would get in the way of making it again.
    tree = shared_harness.fresh("t", TREE)
    names = [tree / "in" / name for name in ("dir", "link")]
    with subprocess.Popen([sys.executable, "-c", script, *names]) as swapper:
        try:
            assert race(shared_harness, racers[0], "none", "open", 10**8, tree)[0] == 1
            assert race(shared_harness, racers[1], "none", "open", 30_000, tree)[0] == 0
        finally:
            swapper.kill()


BYPASSES = {
    "chroot": lambda a: a.chroot("t"),
    "mount": lambda a: a.unshare(0x20000) or a.mount("", "/", 0, 1 << 18 | 1 << 14, 0),
    "setns": lambda a: a.setns(a.pidfd_open(a.getpid(), 0), 0x20000),
    "fanotify": lambda a: a.fanotify_init(0, 0),
}


@pytest.mark.parametrize("way", BYPASSES)
def test_calls_that_change_what_a_path_means(ruled, root, way):
    ruled.fresh("t", TREE)
    with ruled.run(hardened=False) as driver:
        assert isinstance(BYPASSES[way](driver), int)
    with ruled.run() as driver:
        assert BYPASSES[way](driver) == "EACCES"


def test_a_change_of_root_by_descriptor(ruled, root):
    """Few kernels have fchroot yet. On the others, EACCES instead of ENOSYS shows who refused."""
    ruled.fresh("t", TREE)
    answers = []
    for hardened in (False, True):
        with ruled.run(hardened) as driver:
            answers.append(driver.fchroot(driver.open("t/in", os.O_PATH), 0))
    assert answers in ([0, "EACCES"], ["ENOSYS", "EACCES"])


def test_a_plain_child_has_no_ring(harness):
    runner = "int main(int n, char **a) { execv(a[1], a + 1); }"
    answers = []
    for program in harness.lab.pair(runner, meta=RULES):
        with harness.lab.start(program, harness.original) as child:
            answers.append(SyscallDriver(child).io_uring_setup(1, bytes(120)))
            child.kill()
    if not isinstance(answers[0], int):
        pytest.skip("needs io_uring")
    assert answers[1] == "ENOSYS"


def test_a_plain_child_has_no_other_abi(lab):
    child = lab.compile(
        """int main(void) {
            static char path[] = "loot";
            long result;
            __asm__ volatile("int $0x80" : "=a"(result) : "a"(39), "b"(path), "c"(0700));
            return result != 0;
        }""",
        "-no-pie",
        name="child",
    )
    original, hardened = lab.pair("int main(int n, char **a) { execv(a[1], a + 1); }", meta=RULES)
    assert lab.run(hardened, child).status in KILLED
    assert not (lab / "loot").exists()
    if lab.run(original, child).status:
        pytest.skip("needs a kernel that runs 32-bit system calls")
    assert (lab / "loot").is_dir()


def test_registers_survive_a_checked_call(lab):
    source = r"""
    int main(int count, char **arguments) {
        register long mode __asm__("r10") = 0644;
        long result = SYS_openat, dirfd = AT_FDCWD, flags = O_RDONLY;
        char *path = arguments[1];
        __asm__ volatile("syscall" : "+a"(result), "+D"(dirfd), "+S"(path), "+d"(flags), "+r"(mode)
                         : : "rcx", "r11", "memory");
        CHECK(result == 3 && dirfd == AT_FDCWD && path == arguments[1] && !flags && mode == 0644);
    }"""
    lab.same(*lab.pair(source, meta=RULES), lab.write("t/in/file", ""))
