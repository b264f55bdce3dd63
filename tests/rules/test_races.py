"""The call uses the very object that was checked."""

import mmap
import os
import subprocess
import sys
from pathlib import Path

import pytest

from policygen.x86_64.syscalls import NUMBERS
from tests.rules.actor import CWD
from tests.support import CHECKOUT, KILLED

WINDOW, WINDOW_SIZE, MAP_FIXED = 0x100000, 0x100000, 0x10
RULES = 'allow: [{call: open, path: "$LAB/t/in/**", access: [read, write]}]'
TREE = {"in/dir/file": "", "in/link": Path("../out"), "out/file": "secret"}


@pytest.fixture(scope="module")
def racers(shared_lab):
    return shared_lab.use_own_store().pair(CHECKOUT / "tests/programs/racer.c", meta=RULES)


@pytest.fixture(scope="module")
def ruled(shared_stage):
    return shared_stage.harden(RULES)


def race(stage, program, kind, use, tries):
    tree = stage.fresh("t", TREE)
    with (tree / "out/file").open() as secret:
        output = subprocess.run(
            [program, kind, use, str(tries), "in/dir/file", "in/dir"],
            stdin=secret,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            check=True,
            **stage.lab.options(cwd=tree),
        ).stdout
    return tuple(map(int, output.split()))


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
        ("folder", "chmod", 10_000),
    ],
)
def test_a_thread_never_wins(shared_stage, racers, kind, use, tries):
    assert race(shared_stage, racers[0], kind, use, 10**8)[0] == 1
    wins, successes = race(shared_stage, racers[1], kind, use, tries)
    assert (wins, successes > 0) == (0, True)


def test_another_process_never_wins_an_open(shared_stage, racers):
    swap = f"ctypes.CDLL(None).syscall({NUMBERS['renameat2']}, {CWD}, a, {CWD}, b, 2)"
    script = f"import ctypes, sys\na, b = map(str.encode, sys.argv[1:])\nwhile True: {swap}"
    names = [shared_stage.lab / "t/in" / name for name in ("dir", "link")]
    with subprocess.Popen([sys.executable, "-c", script, *names]) as swapper:
        try:
            assert race(shared_stage, racers[0], "none", "open", 10**8)[0] == 1
            assert race(shared_stage, racers[1], "none", "open", 30_000)[0] == 0
        finally:
            swapper.kill()


def place_own_window(actor):
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
    return actor.mmap(WINDOW, WINDOW_SIZE, 3, flags, -1, 0)


def elsewhere(actor):
    return actor.mmap(0, 4096, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)


def attach_over(actor):
    segment = actor.shmget(0, 4096, 0o600)
    result = actor.shmat(segment, WINDOW, 0o40000)
    actor.shmctl(segment, 0, 0)
    return result


def write_by_process(actor):
    vectors = [
        address.to_bytes(8, "little") + (1).to_bytes(8, "little")
        for address in (elsewhere(actor), WINDOW)
    ]
    return actor.process_vm_writev(actor.getpid(), vectors[0], 1, vectors[1], 1, 0)


ROUND_THE_WINDOW = {
    "map over it": place_own_window,
    "map into it from below": lambda a: a.mmap(WINDOW - 4096, 8192, 3, 0x22 | MAP_FIXED, -1, 0),
    "unmap": lambda a: a.munmap(WINDOW + 4096, 4096),
    "unmap all below": lambda a: a.munmap(0, 2 * WINDOW),
    "protect": lambda a: a.mprotect(WINDOW, 4096, 3),
    "protect with a key": lambda a: a.pkey_mprotect(WINDOW, 4096, 3, -1),
    "move away": lambda a: a.mremap(WINDOW, 4096, 4096, 3, elsewhere(a)),
    "move onto it": lambda a: a.mremap(elsewhere(a), 4096, 4096, 3, WINDOW),
    "leave out of a fork": lambda a: a.madvise(WINDOW, 4096, mmap.MADV_DONTFORK),
    "shared memory": attach_over,
    "process_vm_writev": write_by_process,
}


@pytest.mark.parametrize("way", ROUND_THE_WINDOW)
def test_ways_round_the_window(ruled, way):
    with ruled.run(hardened=False) as actor:
        assert place_own_window(actor) == WINDOW
        assert isinstance(ROUND_THE_WINDOW[way](actor), int)
    with ruled.run() as actor:
        assert ROUND_THE_WINDOW[way](actor) == "EACCES"
        maps = Path(f"/proc/{actor.process.pid}/maps").read_text()
        assert maps.startswith("00100000-00200000 r--s")


def test_the_window_resists_even_where_proc_is_allowed(stage, root):
    stage.harden('allow: [{call: open, path: "/**", access: [read, write]}]')
    with stage.run(hardened=False) as actor:
        place_own_window(actor)
        assert actor.mprotect(WINDOW, 4096, 1) == 0
        assert actor.pwrite64(actor.open("/proc/self/mem", os.O_RDWR), "x", 1, WINDOW) == 1
    with stage.run() as actor:
        assert actor.pwrite64(actor.open("/proc/self/mem", os.O_RDWR), "x", 1, WINDOW) == "EIO"
        assert actor.open("/proc/self/map_files/100000-200000", os.O_RDWR) == "EACCES"
        with open(f"/proc/{actor.process.pid}/map_files/100000-200000", "r+b", 0) as window:
            for change in (window.write, lambda _: window.truncate(0)):
                with pytest.raises(PermissionError):
                    change(b"x")


def test_memory_beside_the_window_is_free(ruled):
    with ruled.run() as actor:
        assert (actor.munmap(0, 4096), actor.madvise(0, 0, 0)) == (0, 0)
        assert actor.mmap(2 * WINDOW, 4096, 3, 0x22 | MAP_FIXED, -1, 0) == 2 * WINDOW


BYPASSES = {
    "chroot": lambda a: a.chroot("t"),
    "mount": lambda a: a.unshare(0x20000) or a.mount("", "/", 0, 1 << 18 | 1 << 14, 0),
    "setns": lambda a: a.setns(a.pidfd_open(a.getpid(), 0), 0x20000),
    "fanotify": lambda a: a.fanotify_init(0, 0),
}


@pytest.mark.parametrize("way", BYPASSES)
def test_calls_that_change_what_a_path_means(ruled, root, way):
    ruled.fresh("t", TREE)
    with ruled.run(hardened=False) as actor:
        assert isinstance(BYPASSES[way](actor), int)
    with ruled.run() as actor:
        assert BYPASSES[way](actor) == "EACCES"


def test_a_process_that_closes_itself_to_the_tracer_gets_no_file(ruled, unprivileged):
    tree = ruled.fresh("t", TREE)
    with ruled.run(user=unprivileged) as actor:
        assert actor.opens(tree / "in/dir/file") == "ok"
        assert actor.prctl(4, 0) == 0
        assert actor.opens(tree / "in/dir/file") == actor.opens(tree / "out/file") == "EACCES"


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
        long result = SYS_openat, folder = AT_FDCWD, flags = O_RDONLY;
        char *path = arguments[1];
        __asm__ volatile("syscall" : "+a"(result), "+D"(folder), "+S"(path), "+d"(flags), "+r"(mode)
                         : : "rcx", "r11", "memory");
        CHECK(result == 3 && folder == AT_FDCWD && path == arguments[1] && !flags && mode == 0644);
    }"""
    lab.same(*lab.pair(source, meta=RULES), lab.write("t/in/file", ""))
