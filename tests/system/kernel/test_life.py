"""What the LSM follows, what outlasts ascd, and what it leaves alone."""

import os
import signal

import pytest

from tests.integration.rules.test_states import ONE_AT_A_TIME
from tests.support.paths import CHECKOUT
from tests.support.processes import eventually
from tests.support.requirements import need
from tests.support.syscall_driver import SyscallDriver
from tests.system.kernel.clients import ONE_FILE, READER, ask, wait_until_idle


@pytest.fixture(scope="module")
def ruled(shared_harness):
    shared_harness.fresh("data", {"a": "", "b": ""})
    shared_harness.lab.write("secret", "")
    return shared_harness.harden(f'allow: [{{call: open, path: "$LAB/data/**"}}]{ONE_AT_A_TIME}')


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
@pytest.mark.parametrize("returns", [False, True], ids=["for good", "restarted"])
def test_rules_and_state_outlast_the_daemon(ruled, daemon, end, returns):
    with ruled.run() as driver:
        assert driver.open("data/a", 0) == 3
        daemon.stop(end)
        assert driver.opens("secret") == "EACCES"
        if returns:
            daemon.start()
        assert (driver.close(3), driver.open("data/b", 0)) == (0, 3)
        assert driver.open("data/a", 0) == "ended"
    if not returns:
        daemon.start()
    events = [(event["rule"], event["state"]) for event in ruled.lab.events()]
    assert events == [("path", None), ("state", "opened")]


def test_executing_itself_without_the_daemon_is_no_way_to_a_new_state(ruled, daemon):
    for is_running in (True, False):
        with ruled.run(stderr=-1) as driver:
            assert driver.open("data/a", 0) == 3
            if not is_running:
                daemon.stop()
            path = os.fsencode(ruled.hardened).hex()
            driver.process.stdin.write(f"59 b{path} v{path}00 0\n")
            assert driver.open("data/b", 0) == "ended"
            assert driver.process.wait() == (-signal.SIGKILL if is_running else 126)


def test_a_call_that_fails_after_its_hook_gives_its_move_back(harness, unprivileged):
    harness.lab.workspace(unprivileged).rename(harness.lab / "own")
    harness.harden("states: [{name: once, moves: [{call: mkdir, limit: 1}]}]")
    with harness.run(user=unprivileged) as driver:
        assert [driver.mkdir(path, 0o700) for path in ("a", "b", "own/a", "own/b")] == [
            *("EACCES", "EACCES", 0, "ended")
        ]


@pytest.mark.left_to_the_tracer
def test_a_kernel_that_preempts_leaves_states_to_the_tracer(ruled, daemon):
    wait_until_idle(daemon)
    debug = ruled.lab.workspace()
    ruled.lab.check("mount", "-t", "debugfs", "debugfs", debug)
    (debug / "sched/preempt").write_text("full")
    try:
        with ruled.run() as driver:
            assert (driver.open("data/a", 0), daemon.status()["takes_states"]) == (3, False)
            assert not daemon.status()["processes"]
            assert driver.open("data/b", 0) == "ended"
    finally:
        (debug / "sched/preempt").write_text("voluntary")
        ruled.lab.check("umount", debug)


def test_a_move_on_any_close(harness):
    harness.lab.write("a", "")
    harness.harden("""
    states:
      - name: n
        start: closed
        moves: [{in: closed, call: open, to: opened}, {in: opened, call: close, to: closed}]
    """)
    with harness.run() as a:
        assert (a.opens("a"), a.open("a", 0), a.close(9), a.open("a", 0)) == (
            "ok",
            3,
            "EBADF",
            "ended",
        )


def test_a_thread_from_before_admission_is_bound(lab):
    source = """
    static volatile char *path;
    static pthread_t thread;
    static void *try(void *unused) {
        while (!path) usleep(1000);
        return (void *)(long)(open((char *)path, O_RDONLY) >= 0);
    }
    __attribute__((constructor)) static void start(void) { pthread_create(&thread, 0, try, 0); }
    void *in_thread(char *given) { path = given; pthread_join(thread, &given); return given; }
    """
    library = lab.library("libearly.so", source)
    lab.write("ok/a", ""), lab.write("secret", "")
    main = 'int main(int count, char **a) { printf("%d", in_thread(a[1])); }'
    programs = lab.pair(main, library, meta=ONE_FILE)
    assert [lab.check(p, path) for p in programs for path in ("ok/a", "secret")] == [*"1110"]


def test_a_program_in_a_units_mount_namespace_is_admitted(harness, daemon):
    """The mounts are those of BindReadOnlyPaths=, PrivateTmp= and ProtectSystem=."""
    lab = harness.lab
    harness.fresh("unit", {"packaged": "", "tmp/host": "", "private/a": "", "secret": ""})
    harness.harden('allow: [{call: open, path: "$LAB/unit/tmp/**", access: [read, write]}]')
    script = """
        mount -o bind,ro "$0" unit/packaged
        mount --bind unit/private unit/tmp
        mount -o bind,ro "$ASC_HOME" "$ASC_HOME"
        exec unit/packaged
    """
    for program, secret, admitted in ((harness.original, "ok", 0), (harness.hardened, "EACCES", 1)):
        before = daemon.status()["admitted"]
        with lab.start("unshare", "--mount", "sh", "-ec", script, program) as process:
            driver = SyscallDriver(process)
            assert driver.opens("unit/tmp/a") == driver.opens("unit/tmp/new", os.O_CREAT) == "ok"
            assert (driver.opens("unit/tmp/host"), driver.opens("unit/secret")) == (
                "ENOENT",
                secret,
            )
            assert daemon.status()["admitted"] == before + admitted
            process.kill()
    assert [event["target"] for event in lab.events()] == [str(lab / "unit/secret")]


def test_a_file_of_another_mount_namespace_has_no_name(harness):
    harness.lab.write("ok/a", "public"), harness.lab.write("private/a", "secret")
    harness.harden(ONE_FILE)
    script = "mount --bind private ok; echo; read line"
    with harness.lab.start("unshare", "--mount", "sh", "-c", script) as other:
        other.stdout.readline()
        path = f"/proc/{other.pid}/root{harness.lab / 'ok/a'}"
        for hardened, result in ((False, "ok"), (True, "EACCES")):
            with harness.run(hardened) as driver:
                assert driver.opens(path) == result


def test_overlayfs_is_judged_by_the_name_on_top(harness):
    lab = harness.lab
    harness.fresh("o", {"lower/ok/a": "", "lower/no": "", "upper": None, "work": None, "top": None})
    harness.harden('allow: [{call: open, path: "$LAB/o/top/ok/**", access: [read, write]}]')
    layers = "lowerdir=o/lower,upperdir=o/upper,workdir=o/work"
    lab.check("mount", "-t", "overlay", "-o", layers, "overlay", "o/top")
    try:
        with harness.run() as a:
            assert a.opens("o/top/ok/a", os.O_RDWR) == a.opens("o/top/ok/b", os.O_CREAT) == "ok"
            assert a.rename("o/top/ok/a", "o/top/ok/c") == a.utimes("o/top/ok/c", 0) == 0
            assert a.opens("o/top/no") == a.opens("o/upper/ok/c") == "EACCES"
    finally:
        lab.check("umount", "o/top")


def test_a_constant_that_is_rewritten_meanwhile_vouches_for_nothing_else(lab):
    source = """
    static volatile char path[64];
    static char *other;
    static void *flip(void *unused) {
        for (int i = 0;; i++) strcpy((char *)path, i % 2 ? "draft" : other), sched_yield();
    }
    int main(int count, char **a) {
        CHECK(unlink("draft") == 0);
        other = a[1], pthread_create(&(pthread_t){0}, NULL, flip, NULL);
        for (int i = 0; i < 20000; i++) if (unlink((char *)path) == 0) return 1;
    }"""
    for program, status in zip(
        lab.pair(source, meta="require: {unlink: [path]}\nallow: [{call: unlink, path: none}]"),
        (1, 0),
        strict=True,
    ):
        lab.write("draft", ""), lab.write("other", "")
        assert lab.run(program, "other").status == status


def test_events_that_come_too_fast_are_counted(lab, daemon, unprivileged):
    source = "int main(int n, char **a) { for (int i = 0; i < 5000; i++) open(a[1], O_RDONLY); }"
    _, hardened = lab.pair(source, meta=ONE_FILE)
    lost_before = daemon.status()["lost_events"]
    lab.check(hardened, "app.c", user=unprivileged - 7)  # whose quota no other test has used
    logged = sum(event["rule"] == "path" for event in lab.events())
    lost = daemon.status()["lost_events"] - lost_before
    assert (logged + lost, logged >= 500, lost > 0) == (5000, True, True)

    def admitted_losses():
        return sum(int(e["target"].split()[0]) for e in lab.events() if e["rule"] == "lost")

    eventually(lambda: admitted_losses() >= lost)


def test_other_processes_meet_no_hook_on_their_calls(ruled, daemon):
    wait_until_idle(daemon)
    eventually(lambda: not daemon.status()["observed"])
    with ruled.run() as driver:
        assert driver.getpid() == driver.process.pid
        assert set(daemon.status()["observed"]) == {
            *("open", "openat", "openat2", "creat", "execve", "execveat"),
            *("close", "close_range", "dup2", "dup3"),
        }
        with ruled.run(hardened=False) as other:
            assert [other.open(path, 0) for path in ("data/a", "data/b", "secret")] == [3, 4, 5]
        assert daemon.status()["processes"] == 1


def test_the_units_capabilities_are_enough(lab, daemon, unprivileged):
    unit = (CHECKOUT / "packaging/ascd.service").read_text()
    names = unit.partition("CapabilityBoundingSet=")[2].partition("\n")[0].lower().split()
    kept = ",".join(["-all", *(name.replace("cap_", "+") for name in names)])
    lab.write("ok/a", ""), lab.write("secret", "")
    (lab / "bin").mkdir()
    hardened = lab.harden(lab.compile(READER), ONE_FILE, output=lab / "bin/app")
    wait_until_idle(daemon)
    daemon.stop()
    ascd = [CHECKOUT / "rewriter/bin/ascd", "--store", daemon.store_path]
    lab.check(*ascd, "--unload")
    limited = [need("setpriv"), "--no-new-privs", f"--bounding-set={kept}", *ascd]
    with lab.start(*limited, "--protect", "bin") as service:
        try:
            assert "serving" in service.stderr.readline()
            assert "another ascd serves" in lab.run(*ascd).err
            assert daemon.status()["takes_states"]
            with lab.start(hardened, user=unprivileged) as reader:
                assert ask(reader, "ok/a") + ask(reader, "secret") == "10"
                assert daemon.status()["processes"] == 1
        finally:
            service.terminate()
