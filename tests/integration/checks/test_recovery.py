"""After the tracer has been killed, another process finishes its undo log."""

import os
import random
import struct
import time

import pytest

from tests.integration.checks.workdir import Workdir, harden_file_tool, kill_tracer, tree
from tests.support.processes import eventually
from tests.support.requirements import need

FILES = {"a": "first file", "b": "the second file", "d/c": "third", "z": "last"}
CHANGES = [
    *("open|0|z|rw", "pwrite|0|2|over and beyond", "put|a|new", "chmod|a|600", "rename|a|b"),
    *("move|d|e", "unlink|e/c", "mkdir|d", "put|d/c|other", "link|b|n", "unlink|b", "truncate|z|1"),
]
PENDING = "put|spool/mail|SLOW"


@pytest.fixture(scope="module")
def file_tool(shared_lab):
    """The program has a store of its own, since any other start would recover its logs."""
    return harden_file_tool(shared_lab.use_own_store(), "hardened")


def interrupted(workdir, file_tool, *steps):
    with workdir.ahead(file_tool, PENDING, *steps) as process:
        kill_tracer(process)
    (log,) = (workdir.home / "undo").iterdir()
    return log


def recover(workdir):
    """The store's own verifier, since a user may have no way to the checkout."""
    store = workdir.lab.store
    result = workdir.run(store.tracer, "recover", store.path)
    assert (result.status, result.err) == (0, ""), result
    assert not list((workdir.home / "undo").iterdir())
    return result.out


def as_at_the_check(lab, user=None):
    workdir = Workdir(lab, user, FILES)
    workdir.run(lab / "file_tool", PENDING)
    return tree(workdir.work)


def test_the_next_start_recovers(shared_lab, file_tool, user):
    workdir = Workdir(shared_lab, user, FILES)
    log = interrupted(workdir, file_tool, *CHANGES)
    assert not (workdir / "a").exists()
    result = workdir.run(file_tool, "say|again")
    assert (result.out, result.err.count("\n")) == ("again\n", 1)
    assert result.err.startswith(
        f"asc: an earlier run ended before its checks had passed: {file_tool}"
    )
    assert tree(workdir.work) == as_at_the_check(shared_lab, user)
    assert not log.exists()
    assert workdir.events()[-1]["aftermath"].startswith("undid ")


def test_the_command_recovers(shared_lab, file_tool):
    workdir = Workdir(shared_lab, files=FILES)
    interrupted(workdir, file_tool, *CHANGES)
    assert shared_lab.asc("recover").out.startswith(f"{file_tool}, process ")
    assert tree(workdir.work) == as_at_the_check(shared_lab)
    assert shared_lab.asc("recover").out == "nothing to undo\n"


def test_what_has_passed_stays(shared_lab, file_tool):
    workdir = Workdir(shared_lab, files=FILES)
    with workdir.start(
        file_tool, "put|spool/good|x", "unlink|a", "say|ack", PENDING, "unlink|b"
    ) as process:
        assert process.stdout.readline() == "ack\n"
        eventually(lambda: not (workdir / "b").exists())
        kill_tracer(process)
    recover(workdir)
    assert ((workdir / "a").exists(), (workdir / "b").read_text()) == (False, FILES["b"])


def test_a_running_programs_log_is_left_alone(shared_lab, file_tool):
    workdir = Workdir(shared_lab, files=FILES)
    with workdir.ahead(file_tool, PENDING, "unlink|a") as process:
        assert shared_lab.asc("recover").out == "nothing to undo\n"
        assert workdir.finish(process).out == "ack\n"
    assert not (workdir / "a").exists()


def test_later_work_is_not_lost(shared_lab, file_tool):
    workdir = Workdir(shared_lab, files=FILES)
    interrupted(workdir, file_tool, "put|a|ours", "unlink|b", "put|n|ours", "put|z|ours")
    for name in "abn":
        (workdir / name).write_text(f"their {name}")
    (workdir / "z").rename(workdir / "y")
    assert "someone else" in recover(workdir)
    assert [(workdir / name).read_text() for name in "abn"] == [f"their {name}" for name in "abn"]
    kept = {name: path.read_text() for name, path in workdir.kept("earlier").items()}
    assert kept.items() >= {name: FILES[name] for name in "abz"}.items()


def test_a_kill_at_any_moment(shared_lab, file_tool):
    chance, expected = random.Random(7), as_at_the_check(shared_lab)
    undoing = ["truncate|z|4", "rename|n|a", "put|b|x", "unlink|d/c", "move|e|f", "move|d|e"]
    for _ in range(25):
        workdir = Workdir(shared_lab, files=FILES)
        steps = [*CHANGES, *undoing, *["put|b|y", "rename|b|a", "append|z|x"] * 100]
        with workdir.start(file_tool, PENDING, "await", *steps, "say|ack") as process:
            eventually(workdir.seen)
            process.stdin.write("x")
            process.stdin.flush()
            time.sleep(chance.random() * chance.choice([0.003, 0.03]))
            kill_tracer(process)
        recover(workdir)
        assert tree(workdir.work) == expected


@pytest.mark.parametrize(
    ("position", "content", "reason"),
    [
        (0, b"x", "it is damaged"),
        (8, struct.pack("<I", 2), "a later version"),
        (24, struct.pack("<Q", 1 << 40), "it is damaged"),
        (32, b"another boot", "the machine has restarted"),
        (328, struct.pack("<I", 99), "it is damaged"),
    ],
)
def test_a_log_that_cannot_be_believed_is_set_aside(
    shared_lab, file_tool, position, content, reason
):
    workdir = Workdir(shared_lab, files=FILES)
    log = interrupted(workdir, file_tool, "unlink|a")
    with log.open("r+b") as file:
        file.seek(position)
        file.write(content)
    before = tree(workdir.work)
    assert reason in recover(workdir)
    assert tree(workdir.work) == before
    assert FILES["a"].encode() in (workdir.home / "quarantine" / log.name).read_bytes()


@pytest.mark.usefixtures("root")
class TestHiddenBootId:
    """With systemd's ProcSubset=pid, there is no /proc/sys."""

    @pytest.fixture
    def hiding(self):
        mount = "mount -t proc -o subset=pid proc /proc"
        return [need("unshare"), "-m", "sh", "-c", f'{mount} && exec "$@"', "-"]

    def interrupt(self, workdir, *command):
        with workdir.ahead(*command, PENDING, "unlink|a") as process:
            kill_tracer(process)

    @pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
    def test_it_is_no_restart(self, shared_lab, file_tool, hiding, first, second):
        workdir = Workdir(shared_lab, files=FILES)
        self.interrupt(workdir, *hiding * first, file_tool)
        assert "undid 2 changes" in workdir.run(*hiding * second, file_tool).err
        assert (workdir / "a").read_text() == FILES["a"]

    def test_a_log_from_before_the_boot_is_still_set_aside(self, shared_lab, file_tool, hiding):
        workdir = Workdir(shared_lab, files=FILES)
        self.interrupt(workdir, *hiding, file_tool)
        (log,) = (workdir.home / "undo").iterdir()
        before_the_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 10
        os.utime(log, (before_the_boot, before_the_boot))
        assert "the machine has restarted" in workdir.run(*hiding, file_tool).err
        assert not (workdir / "a").exists()
