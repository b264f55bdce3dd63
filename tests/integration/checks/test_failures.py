"""A check that can't be completed stops the program, and lets nothing out."""

import os
import signal

import pytest

from tests.integration.checks.office import Office, assert_stopped, harden_clerk, tree
from tests.support.processes import children_of, eventually, has_ended, tracer_of
from tests.support.requirements import need
from tests.support.results import assert_one_line

UNCHECKED = "a check could not be completed"


@pytest.mark.parametrize(
    ("mail", "finding"),
    [
        ("CRASH", "has ended without an answer (out of luck)"),
        ("NONSENSE", " fine`, where the protocol has"),
        ("STALE", "has answered `0 pass`"),
        ("NOISE", "has answered `\\u001b[2J"),
        ("TROUBLE", "no signatures"),
    ],
)
def test_a_check_that_fails_to_judge(office, clerk, mail, finding):
    with office.ahead(clerk, f"put|spool/mail|SLOW {mail}") as process:
        assert_stopped(office.finish(process), UNCHECKED, finding, "meta.yaml:2", "undid 1 change")
    assert set(tree(office.work)) == {"spool", "spool/mail"}


@pytest.fixture(scope="module")
def impatient(clerks):
    return harden_clerk(clerks, "impatient", own="timeout: 3")


def test_a_check_that_hangs(office, impatient):
    with office.ahead(impatient, "put|spool/mail|SLOW") as process:
        (pool,) = children_of(tracer_of(process))
        examiners = children_of(pool)
        process.wait()
        eventually(lambda: all(map(has_ended, examiners)))
        assert_stopped(office.finish(process), "has not answered within its `timeout` of 3 s")
    assert not (office / "done").exists()


@pytest.mark.parametrize(
    ("how", "finding"), [(signal.SIGKILL, "has died"), (signal.SIGSTOP, "has stopped answering")]
)
def test_the_pool_itself_fails(office, impatient, how, finding):
    with office.ahead(impatient, "put|spool/mail|SLOW") as process:
        os.kill(*children_of(tracer_of(process)), how)
        process.wait()
        assert_stopped(office.finish(process), f"the workers' process {finding}")
    assert not (office / "done").exists()


def test_the_whole_tree_ends_with_a_broken_check(office, clerk):
    result = office.run(clerk, "fork", "put|spool/mail|CRASH", "exit", "say|parent")
    assert (result.status, result.out) == (-signal.SIGKILL, "")


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("[/bin/false]", "has ended without an answer"),
        ("[/bin/sh, -c, 'echo no such module >&2']", "(no such module)"),
        ("[/bin/sh, -c, 'printf \"ready 2\" >&0']", "has answered `ready 2`"),
        ("[/bin/sleep, '60']", "within its `timeout`"),
    ],
)
def test_a_check_that_cannot_start(lab, command, phrase):
    meta = f"checks: [{{check: command, run: {command}, timeout: 2}}]"
    original, hardened = lab.pair('int main() { puts("ran"); }', meta=meta)
    assert lab.run(original).out == "ran\n"
    assert_one_line(lab.run(hardened), 126, "meta.yaml:2 can't start", phrase)


@pytest.mark.usefixtures("root")
class TestFullDisk:
    """The undo log and the quarantine lie on a file system of 64 KiB, in a namespace of its own."""

    @pytest.fixture
    def run(self, lab):
        clerk = harden_clerk(lab.use_own_store(), "hardened")

        def run(office, *steps):
            mounts = "".join(
                f"mkdir -p {directory} && mount -t tmpfs -o size=64k,mode=700 none {directory} && "
                for directory in (office.home / "undo", office.home / "quarantine")
            )
            command = [need("unshare"), "-m", "sh", "-c", mounts + 'exec "$@"', "-", clerk]
            return office.start(*command, *steps, "say|ack")

        return run

    def test_for_the_undo_log(self, lab, run):
        office = Office(lab, files={"large": "x" * 100_000})
        with run(office, "put|spool/mail|SLOW", "mkdir|ahead", "unlink|large") as process:
            eventually((office / "ahead").exists)
            # It is deferred at the unlink.
            eventually(lambda: lab.run("cat", f"/proc/{process.pid}/syscall").out.startswith("87 "))
            assert_stopped(office.finish(process), "can't write the undo log", "No space left")
        assert set(tree(office.work)) == {"ahead", "large", "spool", "spool/mail"}

    def test_for_the_quarantine(self, lab, run):
        office = Office(lab)
        with run(office, "put|spool/mail|VIRUS" + "x" * 100_000) as process:
            assert_stopped(office.finish(process), "the quarantine can't be written (No space left")
        assert (office / "spool/mail").stat().st_size == 100_005


def test_a_file_that_the_tracer_cannot_read(clerks, clerk, unprivileged):
    office = Office(clerks, unprivileged)
    steps = ["open|0|spool/mail|wc", "write|0|VIRUS", "fchmod|0|200", "close|0", "say|ack"]
    assert_stopped(office.run(clerk, *steps), "can't copy the file for its scan: Permission denied")


def test_a_process_that_would_close_itself_to_the_tracer(clerks, clerk, original, unprivileged):
    office = Office(clerks, unprivileged)
    assert office.run(original, "hide", "say|ack").out == "ack\n"
    assert_stopped(office.run(clerk, "hide", "say|ack"), "CAP_SYS_PTRACE")
