"""Path rules under a filter that refuses openat2, as systemd's RestrictSUIDSGID= does."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from policygen.syscalls.table import NUMBERS
from tests.integration.rules.test_paths import MAZE, directories, how, opening, paths
from tests.support.paths import CHECKOUT
from tests.support.processes import NOBODY
from tests.support.syscall_driver import CWD, SyscallDriver, snapshot

RULES = 'allow: [{call: open, path: "$LAB/t/in/**", access: [read, write]}]'
TREE = {"in/dir/file": "", "in/link": Path("../out"), "out/file": "secret"}


@pytest.fixture(scope="module")
def under_filter(shared_lab):
    source = CHECKOUT / "tests/programs/no_openat2.c"
    launcher = shared_lab.use_own_store().compile(source, "-lseccomp", name="no_openat2")
    return lambda *command, error=errno.ENOSYS: (launcher, str(error), *command)


@pytest.fixture(scope="module")
def ruled(shared_harness, under_filter):
    return shared_harness.harden(RULES)


@pytest.fixture(scope="module")
def racers(shared_lab, under_filter):
    return shared_lab.pair(CHECKOUT / "tests/programs/racer.c", meta=RULES, name="racer")


@contextmanager
def start_driver(lab, command, **options):
    with lab.start(*command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield SyscallDriver(process)
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("enforcer", "error"),
    [("exact", errno.ENOSYS), ("exact", errno.EPERM), ("landlock", errno.ENOSYS)],
)
def test_the_rules_decide(ruled, under_filter, enforcer, error):
    lab, program = ruled.lab, ruled.hardened
    ruled.fresh("t", TREE)
    if enforcer == "landlock":
        program = lab.harden(ruled.original, f"paths: landlock\n{RULES}", output=lab / "landlocked")
    for run, refused in ((ruled.original, "ok"), (program, "EACCES")):
        with start_driver(lab, under_filter(run, error=error)) as a:
            assert a.opens("t/in/dir/file") == a.opens("t/in/dir/new", os.O_CREAT) == "ok"
            assert a.opens("t/in/dir", os.O_TMPFILE | os.O_RDWR) == "ok"
            assert a.opens("t/out/file") == a.opens("t/in/link/file") == refused
            # The service's filter still has its say.
            assert a.openat(CWD, "t/in/setuid", os.O_CREAT, 0o4755) == "EPERM"
            assert a.openat2(CWD, "t/in/dir/file", *how(0)) == errno.errorcode[error]


@settings(max_examples=60)
@given(st.lists(st.tuples(directories, paths, opening), min_size=4, max_size=12), st.booleans())
def test_allowed_opens_do_just_what_the_kernel_would(ruled, under_filter, script, threads):
    outcomes = []
    for program in (ruled.original, ruled.hardened):
        top = ruled.fresh("t", {f"in/1/2/3/{name}": content for name, content in MAZE.items()})
        with start_driver(ruled.lab, under_filter(program), cwd=top / "in/1/2/3") as driver:
            assert (driver.open("d", 0), driver.open("a", 0)) == (3, 4)
            if threads:
                driver.send("thread")
            results = [driver.openat(*arguments, 0o640) for arguments in script]
            held = {fd: driver.target(fd) for fd in os.listdir(f"/proc/{driver.process.pid}/fd")}
        files = {fd: name for fd, name in held.items() if int(fd) > 2}
        outcomes.append(([isinstance(r, int) and r for r in results], files, snapshot(top)))
    assert outcomes[1] == outcomes[0]


def test_permissions_mean_what_they_did(ruled, under_filter, root):
    tree = ruled.fresh("t", {"in/shut/open/dir/file": ""})
    (tree / "in/shut").chmod(0o700)
    for program in (ruled.original, ruled.hardened):
        with start_driver(ruled.lab, under_filter(program), cwd=tree / "in/shut/open") as a:
            assert a.setresuid(NOBODY, NOBODY, NOBODY) == 0
            a.send("thread")
            assert a.opens("dir/file") == "ok"
            assert a.opens(tree / "in/shut/open/dir/file") == "EACCES"


def race(lab, command, kind, use, tries):
    with (lab / "t/out/file").open() as secret:
        output = subprocess.check_output(
            [*command, kind, use, str(tries), "in/dir/file", "in/dir"],
            stdin=secret,
            stderr=subprocess.DEVNULL,
            **lab.options(cwd=lab / "t"),
        )
    return tuple(map(int, output.split()))


@pytest.mark.quick_cases("symlink", "descriptor-reopen")
@pytest.mark.parametrize(
    ("kind", "use"),
    [
        *((kind, "open") for kind in ("string", "symlink", "descriptor", "directory")),
        ("descriptor", "reopen"),
    ],
)
def test_a_thread_never_wins(shared_harness, under_filter, racers, kind, use):
    shared_harness.fresh("t", TREE)
    assert race(shared_harness.lab, under_filter(racers[0]), kind, use, 10**8)[0] == 1
    shared_harness.fresh("t", TREE)
    wins, successes = race(shared_harness.lab, under_filter(racers[1]), kind, use, 5000)
    assert (wins, successes > 0) == (0, True)


def test_another_process_never_wins(shared_harness, under_filter, racers):
    swap = f"libc.syscall({NUMBERS['renameat2']}, {CWD}, b'dir', {CWD}, b'link', 2)"
    script = f"import ctypes\nlibc = ctypes.CDLL(None)\nwhile True: {swap}"
    lab, tree = shared_harness.lab, shared_harness.fresh("t", TREE)
    with subprocess.Popen([sys.executable, "-c", script], cwd=tree / "in") as swapper:
        try:
            assert race(lab, under_filter(racers[0]), "none", "open", 10**8)[0] == 1
            assert race(lab, under_filter(racers[1]), "none", "open", 10_000)[0] == 0
        finally:
            swapper.kill()


def test_a_thread_cannot_replace_the_pinned_directory(shared_harness, under_filter):
    source = """
    static int outside;
    static void *replace(void *unused) {
        for (;;) dup2(outside, outside + 2), sched_yield(), close(outside + 2);
    }
    int main(int count, char **a) {
        struct stat secret, now;
        CHECK(fstatat(outside = open(a[2], O_PATH), "file", &secret, 0) == 0);
        pthread_create(&(pthread_t){0}, NULL, replace, NULL);
        for (int i = 0; i < 3000; i++) {
            int fd = open(a[1], O_RDONLY);
            CHECK(fd >= 0 && fstat(fd, &now) == 0 && now.st_ino != secret.st_ino && !close(fd));
        }
    }"""
    lab, tree = shared_harness.lab, shared_harness.fresh("t", TREE)
    for program in lab.pair(source, meta=RULES):
        lab.check(*under_filter(program, tree / "in/dir/file", tree / "out"))


def test_fifos_signals_and_locks(shared_harness, under_filter):
    source = """
    static void *open_fifo(void *flags) { return (void *)(long)open("t/in/fifo", (long)flags); }
    static void on_alarm(int number) {}
    static void write_fifo(int number) { CHECK(open("t/in/fifo", O_RDWR) >= 0); }
    int main(void) {
        CHECK(mkfifo("t/in/fifo", 0600) == 0);
        /* Each end waits for the other, in two threads. */
        for (int i = 0; i < 50; i++) {
            pthread_t thread;
            void *reader;
            pthread_create(&thread, NULL, open_fifo, (void *)O_RDONLY);
            CHECK(close(open("t/in/dir/file", O_RDONLY)) == 0);
            int writer = open("t/in/fifo", O_WRONLY);
            CHECK(pthread_join(thread, &reader) == 0 && !close(writer) && !close((long)reader));
        }

        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
        ualarm(20000, 20000);
        CHECK(open("t/in/fifo", O_RDONLY) == -1 && errno == EINTR);
        ualarm(0, 0);
        signal(SIGALRM, write_fifo);
        ualarm(20000, 0);
        CHECK(open("t/in/fifo", O_RDONLY) >= 0);

        /* Closing any real descriptor of a file would release this lock. */
        struct flock lock = {.l_type = F_WRLCK};
        int file = open("t/in/dir/file", O_RDWR);
        CHECK(fcntl(file, F_SETLK, &lock) == 0 && open("t/in/dir/file", O_RDONLY) == file + 1);
        CHECK(fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK);
        CHECK(file == 5 && dup(0) == 7);
    }"""
    lab = shared_harness.lab
    for program in lab.pair(source, meta=RULES):
        shared_harness.fresh("t", TREE)
        lab.check(*under_filter(program))
