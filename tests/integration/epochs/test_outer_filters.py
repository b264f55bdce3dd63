"""The tracer and the clones inherit the filter of the service or container that they run in."""

import functools

import pytest

from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import SECRET, TAINT, TOKEN, harden
from tests.support.outer_filters import under_docker, under_systemd

SOURCE = r"""
#include "busy.h"
int main(int count, char **arguments) {
    static char text[64];
    if (count > 1)
        return puts(syscall(SYS_tuxcall) < 0 && errno == ENOSYS ? "unfiltered" : "filtered") < 0;
    free(realloc(memset(malloc(1 << 20), 1, 1 << 20), 4 << 20));
    keep_busy(20);
    if (fork() == 0)
        keep_busy(5), _exit(0);
    wait(NULL);
    read(0, text, sizeof text);
    return puts("done") < 0;
}"""


@pytest.fixture(scope="module")
def original(shared_lab):
    return shared_lab.compile(SOURCE)


@pytest.mark.parametrize(
    ("under", "checks"),
    [
        (under_systemd, [SECRET, TAINT]),
        (under_docker, [SECRET]),
        (functools.partial(under_docker, may_ptrace=True), [SECRET, TAINT]),
    ],
    ids=["systemd", "docker", "docker with CAP_SYS_PTRACE"],
)
def test_the_checks_work(shared_lab, original, under, checks):
    lab, launcher = shared_lab, under(shared_lab)
    assert lab.check(original, "probe") == "unfiltered\n" != lab.run(*launcher, original, "p").out
    hardened = harden(lab, original, *checks, more="epoch: 2")
    assert lab.check(*launcher, hardened, input="nothing of note") == "done\n"
    assert lab.check(*launcher, original, input=TOKEN.read_text()) == "done\n"
    assert_stopped(lab.run(*launcher, hardened, input=TOKEN.read_text()), "a secret has been")


def test_taint_says_what_docker_must_allow(shared_lab, original):
    result = shared_lab.run(*under_docker(shared_lab), harden(shared_lab, original, TAINT))
    assert_stopped(result, "pidfd_getfd", "--cap-add SYS_PTRACE")
