"""What can't be replayed stops the program with its reason, and lets nothing out."""

import os
import resource
import signal

import pytest

from policygen.errors import AscError
from tests.integration.checks.workdir import assert_stopped
from tests.integration.epochs.modes import SECRET, TAINT, TOKEN, harden, run_with_statistics
from tests.support.processes import children_of, current_call, eventually, has_ended, status_field
from tests.support.requirements import need_processor
from tests.support.results import Result, assert_one_line

SOURCE = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include "busy.h"
static volatile unsigned long kept;
static char text[64];
static void *nothing(void *none) { return none; }
static void keep_random(volatile void *at) {
    asm volatile("1: rdrand %%rax; jnc 1b; mov %%rax, (%0); xor %%eax, %%eax" :: "r"(at) : "rax");
}
int main(int count, char **arguments) {
    pthread_t thread;
    char *shared;
    switch (*arguments[1]) {
    case 't':
        pthread_create(&thread, NULL, nothing, NULL), pthread_join(thread, NULL);
        if (waitpid(-1, NULL, __WALL | WNOHANG) >= 0)
            puts("a clone is left");
        break;
    case 's': mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0); break;
    case 'p':
        shared = mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        mprotect(shared, 1, PROT_WRITE);
        break;
    case 'u': unshare(CLONE_NEWUSER | CLONE_NEWPID); break;
    case 'l':
        ftruncate(count = memfd_create("", 0), 1L << 31);
        mmap(NULL, 1L << 31, PROT_READ, MAP_PRIVATE, count, 0);
        break;
    case 'm': keep_random(&kept), keep_busy(20); break;
    case 'o': keep_random(text), write(1, text, 8); break;
    case 'r': read(0, text, sizeof text); break;
    case 'b': keep_busy(atoi(arguments[2])); break;
    }
    return puts("done") < 0;
}
"""


@pytest.fixture(scope="module")
def original(shared_lab):
    return shared_lab.compile(SOURCE)


@pytest.fixture(scope="module")
def hardened(shared_lab, original, mode):
    program = harden(shared_lab, original, SECRET, TAINT, mode=mode, more="epoch: 2")
    assert "it can start threads" in shared_lab.warnings
    return program


@pytest.mark.parametrize(
    ("argument", "reason"),
    [
        ("thread", "a second thread"),
        ("shared", "shared memory"),
        ("protect", "shared memory"),
        ("unshare", "PID namespace"),
        ("large", "more than 1 GiB"),
    ],
)
def test_what_a_replay_cannot_follow(shared_lab, original, hardened, argument, reason):
    assert shared_lab.check(original, argument) == "done\n"
    assert_stopped(shared_lab.run(hardened, argument), reason, "take out `check: secret`")


def test_audit_mode_gives_up_the_checks_at_a_second_thread_and_leaves_no_zombie(lab, original):
    result = lab.run(harden(lab, original, TAINT, audit=True), "thread")
    assert (result.status, result.out, result.err.count("a second thread")) == (0, "done\n", 1)


@pytest.mark.parametrize("argument", ["memory", "output"])
def test_a_divergence(shared_lab, original, hardened, argument):
    need_processor("rdrand")
    assert shared_lab.check(original, argument).endswith("done\n")
    assert_stopped(
        shared_lab.run(hardened, argument), "has not done what the program did", "other bytes"
    )


def test_a_secret_that_only_the_kernel_has_stored(shared_lab, hardened):
    assert shared_lab.check(hardened, "read", input="nothing of note, though as long") == "done\n"
    assert_stopped(shared_lab.run(hardened, "read", input=TOKEN.read_text()), "a secret has been")


def test_a_clone_that_is_killed(shared_lab, hardened):
    with shared_lab.start(hardened, "read") as process:
        eventually(lambda: current_call(process.pid).startswith("0 0x0 "))
        clones = [pid for pid in children_of(process.pid) if not has_ended(pid)]
        eventually(lambda: status_field(clones[-1], "Name") == "asc-clone")
        os.kill(clones[-1], signal.SIGKILL)
        eventually(lambda: has_ended(clones[-1]) and status_field(clones[-1], "TracerPid") == "0")
        out, err = process.communicate("input")
    assert_stopped(Result(process.returncode, out, err), "a clone has been killed")


@pytest.mark.parametrize(
    ("limit", "size", "reason"),
    [(resource.RLIMIT_AS, 512 << 20, "ulimit -v"), (resource.RLIMIT_FSIZE, 64 << 20, "ulimit -f")],
)
def test_a_limit_that_leaves_no_room(shared_lab, hardened, unprivileged, limit, size, reason):
    def restrict():
        resource.setrlimit(limit, (size, size))

    assert_stopped(shared_lab.run(hardened, "none", user=unprivileged, preexec_fn=restrict), reason)


@pytest.mark.quick_cases("parallel")
def test_a_longer_run_has_no_more_clones(shared_lab, hardened):
    _, statistics = run_with_statistics(shared_lab, hardened, "busy", "300")
    # Two clones run, one waits and one is current. As many again may be ending.
    assert statistics["most_clones"] <= 8 < statistics["epochs"]


def test_a_recording_refuses_it(shared_lab, hardened):
    result = shared_lab.asc("record", "-o", "trace", "--", hardened, "none")
    assert (result.out, "can't be done inside a recording" in result.err) == ("", True), result


def test_a_store_without_the_translator(lab, original):
    hardened = harden(lab.use_own_store(), original, TAINT)
    (lab.store.path / "asc-translator").unlink()
    assert_one_line(lab.run(hardened, "none"), 126, "asc-translator", "asc seal")
    lab.asc("seal", hardened)
    assert lab.check(hardened, "none") == "done\n"


@pytest.mark.parametrize(
    ("meta", "cause"),
    [
        ("checks: [{check: secret}]", "file"),
        ("checks: [{check: secret, file: absent}]", "is no file"),
        ("checks: [{check: secret, file: short}]", "is no secret of 16 bytes"),
        ("checks: [{check: secret, file: uniform}]", "so uniform"),
        ("checks: [{check: taint, file: short}]", "is for `check: secret`"),
        ("checks: [{check: taint, when: open}]", "is for checks that scan files"),
        ("checks: [{check: taint}]\nepoch: 0", "out of range"),
        ("checks: [{check: taint}]\nprotect: [kept]", "a second time"),
    ],
)
def test_a_bad_meta_policy(lab, original, meta, cause):
    lab.write("short", "fifteen letters")
    lab.write("uniform", "ab" * 20)
    with pytest.raises(AscError, match=cause):
        lab.harden(original, meta)
