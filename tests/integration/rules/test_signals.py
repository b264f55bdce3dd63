"""`signals: own` keeps signals among a program and its descendants.

Signal 0 takes the same checks as any other, and disturbs nobody. The guests repeat these tests on a
kernel whose Landlock lacks the scope.
"""

import subprocess

import pytest

from tests.support.syscall_driver import SyscallDriver

META = "signals: own"
QUEUED = bytes(8) + (-1).to_bytes(4, "little", signed=True) + bytes(116)
WAYS = {
    "kill": lambda a, pid: a.kill(pid, 0),
    "group": lambda a, pid: a.kill(-pid, 0),
    "tkill": lambda a, pid: a.tkill(pid, 0),
    "tgkill": lambda a, pid: a.tgkill(pid, pid, 0),
    "queue": lambda a, pid: a.rt_sigqueueinfo(pid, 0, QUEUED),
    "thread's queue": lambda a, pid: a.rt_tgsigqueueinfo(pid, pid, 0, QUEUED),
}
FAMILY = """
#include <sys/wait.h>
int main(int count, char **a) {
    if (count > 1) return execv(a[1], a + 1);
    int status, child = fork();
    if (!child) for (;;) pause();
    CHECK(kill(child, SIGTERM) == 0 && waitid(P_PID, child, NULL, WEXITED | WNOWAIT) == 0);
    CHECK(kill(child, 0) == 0 && wait(&status) == child && WTERMSIG(status) == SIGTERM);
    CHECK(kill(child, 0) < 0 && errno == ESRCH);
}"""


@pytest.fixture(scope="module")
def signaller(shared_harness):
    return shared_harness.harden(META, output=shared_harness.lab / "signaller")


@pytest.fixture(scope="module")
def family(shared_lab):
    return shared_lab.pair(FAMILY, meta=META, name="family")


@pytest.fixture(scope="module")
def outsider():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as process:
        yield process.pid


def test_each_way_reaches_only_its_own(signaller, outsider):
    with signaller.run(hardened=False) as driver:
        assert {way(driver, outsider) for way in WAYS.values()} == {0}
        assert driver.pidfd_send_signal(driver.pidfd_open(outsider, 0), 0, 0, 0) == 0
    with signaller.run(start_new_session=True) as driver:
        assert {way(driver, outsider) for way in WAYS.values()} == {"EPERM"}
        assert {way(driver, driver.process.pid) for way in WAYS.values()} == {0}
        assert driver.kill(0, 0) == 0
        by_descriptor = driver.pidfd_send_signal(driver.pidfd_open(outsider, 0), 0, 0, 0)
        assert by_descriptor in ("EPERM", "ENOSYS")


def test_another_start_of_the_program_is_an_outsider(signaller):
    with signaller.run() as one, signaller.run() as other:
        assert one.kill(other.getpid(), 0) == "EPERM"


def test_its_children_are_its_own(shared_lab, family):
    shared_lab.same(*family)


def test_a_plain_child_is_bound_as_well(shared_lab, family, driver, outsider):
    for program, result in zip(family, (0, "EPERM"), strict=True):
        with shared_lab.start(program, driver) as process:
            assert SyscallDriver(process).kill(outsider, 0) == result
            process.kill()


def test_audit_mode_only_logs(harness, outsider):
    harness.lab.use_own_store()
    with harness.harden(META, audit=True).run() as driver:
        assert driver.kill(driver.process.pid, 0) == driver.kill(outsider, 0) == 0
    events = [(event["rule"], event["target"], event["action"]) for event in harness.lab.events()]
    assert events == [("signal", str(outsider), "audited")]
