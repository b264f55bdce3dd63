"""After the tracer has been killed, another process finishes its undo log."""

import os
import random
import struct
import time

import pytest

from tests.integration.checks.office import Office, harden_clerk, kill_tracer, tree
from tests.support.processes import eventually
from tests.support.requirements import need

FILES = {"a": "first file", "b": "the second file", "d/c": "third", "z": "last"}
CHANGES = [
    *("open|0|z|rw", "pwrite|0|2|over and beyond", "put|a|new", "chmod|a|600", "rename|a|b"),
    *("move|d|e", "unlink|e/c", "mkdir|d", "put|d/c|other", "link|b|n", "unlink|b", "truncate|z|1"),
]
PENDING = "put|spool/mail|SLOW"


@pytest.fixture(scope="module")
def clerk(shared_lab):
    """With a store of its own, since any start would recover the logs."""
    return harden_clerk(shared_lab.use_own_store(), "hardened")


def interrupted(office, clerk, *steps):
    with office.ahead(clerk, PENDING, *steps) as process:
        kill_tracer(process)
    (log,) = (office.home / "undo").iterdir()
    return log


def recover(office):
    """The store's own verifier, since a user may have no way to the checkout."""
    store = office.lab.store
    result = office.run(store.tracer, "recover", store.path)
    assert (result.status, result.err) == (0, ""), result
    assert not list((office.home / "undo").iterdir())
    return result.out


def as_at_the_check(lab, user=None):
    office = Office(lab, user, FILES)
    office.run(lab / "clerk", PENDING)
    return tree(office.work)


def test_the_next_start_recovers(shared_lab, clerk, user):
    office = Office(shared_lab, user, FILES)
    log = interrupted(office, clerk, *CHANGES)
    assert not (office / "a").exists()
    result = office.run(clerk, "say|again")
    assert (result.out, result.err.count("\n")) == ("again\n", 1)
    assert result.err.startswith(f"asc: an earlier run ended before its checks had passed: {clerk}")
    assert tree(office.work) == as_at_the_check(shared_lab, user)
    assert not log.exists()
    assert office.events()[-1]["aftermath"].startswith("undid ")


def test_the_command_recovers(shared_lab, clerk):
    office = Office(shared_lab, files=FILES)
    interrupted(office, clerk, *CHANGES)
    assert shared_lab.asc("recover").out.startswith(f"{clerk}, process ")
    assert tree(office.work) == as_at_the_check(shared_lab)
    assert shared_lab.asc("recover").out == "nothing to undo\n"


def test_what_has_passed_stays(shared_lab, clerk):
    office = Office(shared_lab, files=FILES)
    with office.start(
        clerk, "put|spool/good|x", "unlink|a", "say|ack", PENDING, "unlink|b"
    ) as process:
        assert process.stdout.readline() == "ack\n"
        eventually(lambda: not (office / "b").exists())
        kill_tracer(process)
    recover(office)
    assert ((office / "a").exists(), (office / "b").read_text()) == (False, FILES["b"])


def test_a_running_programs_log_is_left_alone(shared_lab, clerk):
    office = Office(shared_lab, files=FILES)
    with office.ahead(clerk, PENDING, "unlink|a") as process:
        assert shared_lab.asc("recover").out == "nothing to undo\n"
        assert office.finish(process).out == "ack\n"
    assert not (office / "a").exists()


def test_later_work_is_not_lost(shared_lab, clerk):
    office = Office(shared_lab, files=FILES)
    interrupted(office, clerk, "put|a|ours", "unlink|b", "put|n|ours", "put|z|ours")
    for name in "abn":
        (office / name).write_text(f"their {name}")
    (office / "z").rename(office / "y")
    assert "someone else" in recover(office)
    assert [(office / name).read_text() for name in "abn"] == [f"their {name}" for name in "abn"]
    kept = {name: path.read_text() for name, path in office.kept("earlier").items()}
    assert kept.items() >= {name: FILES[name] for name in "abz"}.items()


def test_a_kill_at_any_moment(shared_lab, clerk):
    chance, expected = random.Random(7), as_at_the_check(shared_lab)
    undoing = ["truncate|z|4", "rename|n|a", "put|b|x", "unlink|d/c", "move|e|f", "move|d|e"]
    for _ in range(25):
        office = Office(shared_lab, files=FILES)
        steps = [*CHANGES, *undoing, *["put|b|y", "rename|b|a", "append|z|x"] * 100]
        with office.start(clerk, PENDING, "await", *steps, "say|ack") as process:
            eventually(office.seen)
            process.stdin.write("x")
            process.stdin.flush()
            time.sleep(chance.random() * chance.choice([0.003, 0.03]))
            kill_tracer(process)
        recover(office)
        assert tree(office.work) == expected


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
def test_a_log_that_cannot_be_believed_is_set_aside(shared_lab, clerk, position, content, reason):
    office = Office(shared_lab, files=FILES)
    log = interrupted(office, clerk, "unlink|a")
    with log.open("r+b") as file:
        file.seek(position)
        file.write(content)
    before = tree(office.work)
    assert reason in recover(office)
    assert tree(office.work) == before
    assert FILES["a"].encode() in (office.home / "quarantine" / log.name).read_bytes()


@pytest.mark.usefixtures("root")
class TestHiddenBootId:
    """With systemd's ProcSubset=pid, there is no /proc/sys."""

    @pytest.fixture
    def hiding(self):
        mount = "mount -t proc -o subset=pid proc /proc"
        return [need("unshare"), "-m", "sh", "-c", f'{mount} && exec "$@"', "-"]

    def interrupt(self, office, *command):
        with office.ahead(*command, PENDING, "unlink|a") as process:
            kill_tracer(process)

    @pytest.mark.parametrize(("first", "second"), [(True, False), (False, True), (True, True)])
    def test_it_is_no_restart(self, shared_lab, clerk, hiding, first, second):
        office = Office(shared_lab, files=FILES)
        self.interrupt(office, *hiding * first, clerk)
        assert "undid 2 changes" in office.run(*hiding * second, clerk).err
        assert (office / "a").read_text() == FILES["a"]

    def test_a_log_from_before_the_boot_is_still_set_aside(self, shared_lab, clerk, hiding):
        office = Office(shared_lab, files=FILES)
        self.interrupt(office, *hiding, clerk)
        (log,) = (office.home / "undo").iterdir()
        before_the_boot = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - 10
        os.utime(log, (before_the_boot, before_the_boot))
        assert "the machine has restarted" in office.run(*hiding, clerk).err
        assert not (office / "a").exists()
