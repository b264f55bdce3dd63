"""What can't be undone waits for the checks, and never happens if one fails."""

import os
import select
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.integration.checks.workdir import INFECT, Workdir, assert_stopped, harden_file_tool, tree
from tests.support.processes import eventually, status_field
from tests.support.requirements import need

# In this time, a call that the tracer doesn't hold would show its effect.
MOMENT = 0.1


def is_readable(end):
    return bool(select.select([end], [], [], 0)[0])


@contextmanager
def socket_output(workdir, step):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        steps = [f"inherit|0|{theirs.fileno()}", step]
        yield steps, {"pass_fds": [theirs.fileno()]}, lambda: is_readable(ours)


@contextmanager
def terminal_output(workdir, step):
    ours, theirs = os.openpty()
    yield [f"open|0|{os.ttyname(theirs)}|w", step], {}, lambda: is_readable(ours)
    os.close(ours), os.close(theirs)


@contextmanager
def fifo_output(workdir, step):
    os.mkfifo(workdir / "fifo")
    ours = os.open(workdir / "fifo", os.O_RDWR)
    yield [step], {}, lambda: is_readable(ours)
    os.close(ours)


@contextmanager
def signal_output(workdir, step):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        yield [f"{step}|{other.pid}"], {}, lambda: other.poll() == -signal.SIGUSR1


@contextmanager
def file_output(workdir, step):
    yield step.split(", "), {}, lambda: os.path.lexists(workdir / "out")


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
def test_output_waits(workdir, file_tool, channel, step, mail):
    with (
        channel(workdir, step) as (steps, options, has_come),
        workdir.start(
            file_tool, f"put|spool/mail|{mail}", "mkdir|ahead", *steps, **options
        ) as process,
    ):
        eventually((workdir / "ahead").exists)
        time.sleep(MOMENT)
        assert not has_come()
        result = workdir.finish(process)
        if "VIRUS" in mail:
            assert_stopped(result)
            assert not has_come()
        else:
            assert (result.status, result.err) == (0, "")
            eventually(has_come)


def test_closing_a_pipe_and_exiting_wait(workdir, file_tool):
    with workdir.start(
        file_tool, "put|spool/mail|SLOW", "mkdir|ahead", "inherit|0|1", "close|0"
    ) as process:
        eventually((workdir / "ahead").exists)
        time.sleep(MOMENT)
        assert not is_readable(process.stdout)
        assert workdir.finish(process).status == 0
    assert_stopped(Workdir(workdir.lab).run(file_tool, INFECT, "exit"))


@pytest.mark.parametrize("step", ["say|ack", "append|/dev/stdout|ack"])
def test_standard_output_waits_even_if_it_is_a_file(workdir, file_tool, step):
    with (
        (workdir / "out").open("w") as out,
        workdir.start(file_tool, INFECT, step, stdout=out) as process,
    ):
        eventually(workdir.seen)
        time.sleep(MOMENT)
        assert (workdir / "out").read_text() == ""
        assert workdir.finish(process).status == -signal.SIGKILL


@pytest.mark.usefixtures("root")
def test_an_append_only_file_waits(file_tool_lab, file_tool):
    workdir = Workdir(file_tool_lab, files={"log": ""})
    if file_tool_lab.run(need("chattr"), "+a", workdir / "log").status:
        pytest.skip("needs a file system with append-only files, and CAP_LINUX_IMMUTABLE")
    try:
        with workdir.start(file_tool, INFECT, "append|log|x") as process:
            eventually(workdir.seen)
            time.sleep(MOMENT)
            assert_stopped(workdir.finish(process))
    finally:
        file_tool_lab.check("chattr", "-a", workdir / "log")
    assert (workdir / "log").read_text() == ""


def test_the_kernels_files_are_not_speculated_on(workdir, file_tool):
    with workdir.start(
        file_tool, INFECT, "mkdir|ahead", "append|/proc/self/comm|renamed"
    ) as process:
        eventually((workdir / "ahead").exists)
        time.sleep(MOMENT)
        assert status_field(process.pid, "Name") == file_tool.name


@pytest.mark.parametrize(
    "step", ["put|{home}/undo/forged|x", "rename|{home}/undo|{home}/elsewhere"]
)
def test_the_undo_log_is_out_of_reach(workdir, file_tool, step):
    with workdir.start(file_tool, INFECT, "mkdir|ahead", step.format(home=workdir.home)) as process:
        eventually((workdir / "ahead").exists)
        time.sleep(MOMENT)
        assert (workdir.home / "undo").exists()
        assert not (workdir.home / "undo/forged").exists()
        assert_stopped(workdir.finish(process), "undid 1 change")


def test_a_process_that_shares_memory_does_not_run_ahead(file_tool_lab, file_tool, original):
    steps = ["open|0|board|rw", "map|0", INFECT, "store|leak"]
    workdir = Workdir(file_tool_lab, files={"board": "...."})
    with workdir.start(file_tool, *steps) as process:
        eventually(workdir.seen)
        time.sleep(MOMENT)
        assert_stopped(workdir.finish(process))
    assert (workdir / "board").read_text() == "...."
    workdir.run(original, *steps)
    assert (workdir / "board").read_text() == "leak"


def test_the_sequential_run_stands_still(workdir, sequential):
    with workdir.start(sequential, "put|spool/mail|SLOW", "mkdir|ahead") as process:
        eventually(workdir.seen)
        time.sleep(MOMENT)
        assert not (workdir / "ahead").exists()
        assert workdir.finish(process).status == 0
    assert (workdir / "ahead").exists()


def test_a_crash_is_seen_only_once_its_changes_are_undone(workdir, file_tool):
    with workdir.start(file_tool, INFECT, "mkdir|ahead", "crash") as process:
        eventually((workdir / "ahead").exists)
        time.sleep(MOMENT)
        assert process.poll() is None
        assert "a virus" in workdir.finish(process).err
        assert set(tree(workdir.work)) == {"spool"}


@pytest.mark.parametrize(
    ("mail", "left"), [("SLOW", {"ahead", "spool/mail"}), ("SLOW VIRUS", set())]
)
def test_a_process_that_is_killed_still_gets_its_verdict(workdir, file_tool, mail, left):
    with workdir.start(file_tool, f"put|spool/mail|{mail}", "mkdir|ahead", "await") as process:
        eventually((workdir / "ahead").exists)
        process.kill()
        workdir.finish(process)
    assert set(tree(workdir.work)) == {"spool", *left}


def test_only_the_process_that_failed_dies(workdir, file_tool):
    result = workdir.run(
        file_tool, "fork", INFECT, "say|child", "exit", "put|spool/good|x", "say|parent"
    )
    assert (result.status, result.out) == (0, "parent\n")
    assert set(tree(workdir.work)) == {"spool", "spool/good"}


def test_checks_bind_a_plain_child(workdir, file_tool, original):
    script = "shell|echo fine > spool/good; echo VIRUS > spool/mail; echo ack"
    assert Workdir(workdir.lab).run(original, script).out == "ack\n"
    assert_stopped(workdir.run(file_tool, script), "spool/mail")
    assert set(tree(workdir.work)) == {"spool", "spool/good"}


def test_audit_mode_explains_and_undoes_nothing(lab):
    workdir = Workdir(lab.use_own_store())
    result = workdir.run(
        harden_file_tool(lab, "audited", audit=True), INFECT, "mkdir|ahead", "say|ack"
    )
    assert (result.status, result.out) == (0, "ack\n")
    assert [(e["rule"], e["action"]) for e in lab.events()] == [("flagged", "audited")]
    assert set(tree(workdir.work)) == {"ahead", "spool", "spool/mail"}
