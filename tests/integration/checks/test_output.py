"""What can't be undone waits for the checks, and never happens if one fails."""

import os
import select
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.integration.checks.office import INFECT, Office, assert_stopped, harden_clerk, tree
from tests.support.processes import eventually, status_field
from tests.support.requirements import need

# Long enough for a call that isn't held to show its effect.
MOMENT = 0.1


def is_readable(end):
    return bool(select.select([end], [], [], 0)[0])


@contextmanager
def socket_output(office, step):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        steps = [f"inherit|0|{theirs.fileno()}", step]
        yield steps, {"pass_fds": [theirs.fileno()]}, lambda: is_readable(ours)


@contextmanager
def terminal_output(office, step):
    ours, theirs = os.openpty()
    yield [f"open|0|{os.ttyname(theirs)}|w", step], {}, lambda: is_readable(ours)
    os.close(ours), os.close(theirs)


@contextmanager
def fifo_output(office, step):
    os.mkfifo(office / "fifo")
    ours = os.open(office / "fifo", os.O_RDWR)
    yield [step], {}, lambda: is_readable(ours)
    os.close(ours)


@contextmanager
def signal_output(office, step):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        yield [f"{step}|{other.pid}"], {}, lambda: other.poll() == -signal.SIGUSR1


@contextmanager
def file_output(office, step):
    yield step.split(", "), {}, lambda: os.path.lexists(office / "out")


OUTPUTS = {
    "write to a socket": (socket_output, "write|0|x"),
    "send": (socket_output, "send|0|x"),
    "terminal": (terminal_output, "write|0|x"),
    "fifo": (fifo_output, "append|fifo|x"),
    "signal": (signal_output, "signal"),
    "exec": (file_output, "shell|: > out"),
    "fork": (file_output, "fork, mkdir|out, exit"),
    "a setuid file": (file_output, "put|draft|x, chmod|draft|4755, rename|draft|out"),
    "a call that is not known to be safe": (file_output, "symlink|x|out"),
}


@pytest.mark.parametrize("mail", ["SLOW", "SLOW VIRUS"])
@pytest.mark.parametrize(("channel", "step"), OUTPUTS.values(), ids=OUTPUTS)
def test_output_waits(office, clerk, channel, step, mail):
    with (
        channel(office, step) as (steps, options, has_come),
        office.start(clerk, f"put|spool/mail|{mail}", "mkdir|ahead", *steps, **options) as process,
    ):
        eventually((office / "ahead").exists)
        time.sleep(MOMENT)
        assert not has_come()
        result = office.finish(process)
        if "VIRUS" in mail:
            assert_stopped(result)
            assert not has_come()
        else:
            assert (result.status, result.err) == (0, "")
            eventually(has_come)


def test_closing_a_pipe_and_exiting_wait(office, clerk):
    with office.start(
        clerk, "put|spool/mail|SLOW", "mkdir|ahead", "inherit|0|1", "close|0"
    ) as process:
        eventually((office / "ahead").exists)
        time.sleep(MOMENT)
        assert not is_readable(process.stdout)
        assert office.finish(process).status == 0
    assert_stopped(Office(office.lab).run(clerk, INFECT, "exit"))


@pytest.mark.parametrize("step", ["say|ack", "append|/dev/stdout|ack"])
def test_standard_output_waits_even_if_it_is_a_file(office, clerk, step):
    with (
        (office / "out").open("w") as out,
        office.start(clerk, INFECT, step, stdout=out) as process,
    ):
        eventually(office.seen)
        time.sleep(MOMENT)
        assert (office / "out").read_text() == ""
        assert office.finish(process).status == -signal.SIGKILL


@pytest.mark.usefixtures("root")
def test_an_append_only_file_waits(clerks, clerk):
    office = Office(clerks, files={"log": ""})
    if clerks.run(need("chattr"), "+a", office / "log").status:
        pytest.skip("needs a file system with append-only files, and CAP_LINUX_IMMUTABLE")
    try:
        with office.start(clerk, INFECT, "append|log|x") as process:
            eventually(office.seen)
            time.sleep(MOMENT)
            assert_stopped(office.finish(process))
    finally:
        clerks.check("chattr", "-a", office / "log")
    assert (office / "log").read_text() == ""


def test_the_kernels_files_are_not_speculated_on(office, clerk):
    with office.start(clerk, INFECT, "mkdir|ahead", "append|/proc/self/comm|renamed") as process:
        eventually((office / "ahead").exists)
        time.sleep(MOMENT)
        assert status_field(process.pid, "Name") == clerk.name


@pytest.mark.parametrize(
    "step", ["put|{home}/undo/forged|x", "rename|{home}/undo|{home}/elsewhere"]
)
def test_the_undo_log_is_out_of_reach(office, clerk, step):
    with office.start(clerk, INFECT, "mkdir|ahead", step.format(home=office.home)) as process:
        eventually((office / "ahead").exists)
        time.sleep(MOMENT)
        assert (office.home / "undo").exists()
        assert not (office.home / "undo/forged").exists()
        assert_stopped(office.finish(process), "undid 1 change")


def test_a_process_that_shares_memory_does_not_run_ahead(clerks, clerk, original):
    steps = ["open|0|board|rw", "map|0", INFECT, "store|leak"]
    office = Office(clerks, files={"board": "...."})
    with office.start(clerk, *steps) as process:
        eventually(office.seen)
        time.sleep(MOMENT)
        assert_stopped(office.finish(process))
    assert (office / "board").read_text() == "...."
    office.run(original, *steps)
    assert (office / "board").read_text() == "leak"


def test_the_sequential_run_stands_still(office, sequential):
    with office.start(sequential, "put|spool/mail|SLOW", "mkdir|ahead") as process:
        eventually(office.seen)
        time.sleep(MOMENT)
        assert not (office / "ahead").exists()
        assert office.finish(process).status == 0
    assert (office / "ahead").exists()


def test_a_crash_is_seen_only_once_its_changes_are_undone(office, clerk):
    with office.start(clerk, INFECT, "mkdir|ahead", "crash") as process:
        eventually((office / "ahead").exists)
        time.sleep(MOMENT)
        assert process.poll() is None
        assert "a virus" in office.finish(process).err
        assert set(tree(office.work)) == {"spool"}


@pytest.mark.parametrize(
    ("mail", "left"), [("SLOW", {"ahead", "spool/mail"}), ("SLOW VIRUS", set())]
)
def test_a_process_that_is_killed_still_gets_its_verdict(office, clerk, mail, left):
    with office.start(clerk, f"put|spool/mail|{mail}", "mkdir|ahead", "await") as process:
        eventually((office / "ahead").exists)
        process.kill()
        office.finish(process)
    assert set(tree(office.work)) == {"spool", *left}


def test_only_the_process_that_failed_dies(office, clerk):
    result = office.run(
        clerk, "fork", INFECT, "say|child", "exit", "put|spool/good|x", "say|parent"
    )
    assert (result.status, result.out) == (0, "parent\n")
    assert set(tree(office.work)) == {"spool", "spool/good"}


def test_checks_bind_a_plain_child(office, clerk, original):
    script = "shell|echo fine > spool/good; echo VIRUS > spool/mail; echo ack"
    assert Office(office.lab).run(original, script).out == "ack\n"
    assert_stopped(office.run(clerk, script), "spool/mail")
    assert set(tree(office.work)) == {"spool", "spool/good"}


def test_audit_mode_explains_and_undoes_nothing(lab):
    office = Office(lab.use_own_store())
    result = office.run(harden_clerk(lab, "audited", audit=True), INFECT, "mkdir|ahead", "say|ack")
    assert (result.status, result.out) == (0, "ack\n")
    assert [(e["rule"], e["action"]) for e in lab.events()] == [("flagged", "audited")]
    assert set(tree(office.work)) == {"ahead", "spool", "spool/mail"}
