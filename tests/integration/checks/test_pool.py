"""The workers: their number, their rights, their queue, and whom they serve."""

import hashlib
import os
import shutil
import time
from ctypes import sizeof
from pathlib import Path

import pytest

from asc.store.programs import read_hardened
from rewriter.format import Flag, Header, Seal
from tests.integration.checks.office import INFECT, Office, assert_stopped, harden_clerk
from tests.integration.protect.guarded import assert_caught, build
from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.support.processes import (
    NOBODY,
    children_of,
    eventually,
    has_ended,
    processor_time,
    status_field,
    tracer_of,
)
from tests.support.requirements import need
from tests.support.results import assert_one_line

QUEUE_LENGTH = 64


def test_they_have_no_privilege_and_end_with_the_program(clerks, clerk, user):
    office = Office(clerks, user)
    with office.ahead(clerk, "put|spool/mail|SLOW") as process:
        tracer = tracer_of(process)
        (pool,) = children_of(tracer)
        examiners = children_of(pool)
        assert len(examiners) == min(len(os.sched_getaffinity(0)), 16)
        for pid in (pool, *examiners):
            rights = [status_field(pid, name) for name in ("Uid", "CapPrm", "NoNewPrivs")]
            assert rights == [str(os.geteuid() or NOBODY), "0" * 16, "1"]
        assert status_field(pool, "Seccomp") == "2"
        assert office.finish(process).out == "ack\n"
    eventually(lambda: all(map(has_ended, (tracer, pool, *examiners))))


def test_they_work_side_by_side_and_the_queue_is_bounded(clerks):
    office, clerk = Office(clerks), harden_clerk(clerks, "three-workers", "workers: 3")
    with office.start(clerk, *(f"put|spool/{n}|SLOW" for n in range(100)), "say|ack") as process:
        eventually((office / f"spool/{QUEUE_LENGTH}").exists)
        eventually(lambda: len(office.seen()) == 3)
        time.sleep(0.1)
        assert (len(office.seen()), len(os.listdir(office / "spool"))) == (3, QUEUE_LENGTH + 1)
        assert office.finish(process).out == "ack\n"
    assert len(office.seen()) == 100


@pytest.mark.usefixtures("root")
def test_the_tracers_work_for_a_thread_does_not_grow_with_their_number(clerks, clerk):
    def requests_for_each(threads):
        office = Office(clerks)
        with office.start(clerk, "say|ready", "await", f"crowd|{threads}", "say|ack") as process:
            assert process.stdout.readline() == "ready\n"
            tracer, calls = tracer_of(process), office.top / "calls"
            with clerks.start(need("strace"), "-e", "ptrace", "-o", calls, f"-p{tracer}") as strace:
                assert "attached" in strace.stderr.readline()
                assert office.finish(process).out == "ack\n"
        assert len(office.seen()) == threads
        return calls.read_text().count("ptrace(") / threads

    assert 0 < requests_for_each(240) < 1.5 * requests_for_each(40)


def test_a_long_run_of_changes_waits_instead_of_growing(office, clerk):
    with office.start(clerk, INFECT, *["append|log|x"] * 2000, "say|ack") as process:
        eventually(lambda: (office / "log").exists() and (office / "log").stat().st_size > 100)
        time.sleep(0.5)
        assert (office / "log").stat().st_size < 1024
        assert_stopped(office.finish(process))
    assert not (office / "log").exists()


@pytest.mark.usefixtures("root")
def test_the_same_pool_checks_the_trace(lab):
    source = r"""
        volatile long counter;
        MAIN {
            for (long bad; write(1, "ready\n", 6), scanf("%ld", &bad) == 1;) {
                for (long i = 0; i < 3000000; i++) {
                    counter = i;
                    if (i == bad) CORRUPT(counter, -1);
                    counter;
                }
                close(creat("mail", 0600));
            }
        }"""
    rules = CHECKOUT / "samples/scans/mail_drop.yar"
    _, hardened = build(lab, source, "counter", more=f"checks: [{{check: yara, rules: {rules}}}]")

    with lab.start(hardened, bufsize=1) as process:
        assert process.stdout.readline() == "ready\n"
        (pool,) = children_of(tracer_of(process))
        assert "asc-traces" in Path(f"/proc/{pool}/maps").read_text()
        assert sorted(os.listdir(f"/proc/{process.pid}/fd")) == ["0", "1", "2"]
        before = processor_time(pool)
        process.stdin.write("-1\n")
        assert process.stdout.readline() == "ready\n"
        assert processor_time(pool) > before + 3_000_000
    assert_caught(lab.run(hardened, input="5"), out="ready\n")


def test_a_hardened_child_brings_its_own_checks(clerks, clerk, unprivileged):
    parent = harden_clerk(clerks, "parent", path="$LAB/*/work/outer/**")
    for mail, other in (("spool/mail", "outer/mail"), ("outer/mail", "spool/mail")):
        office = Office(clerks, unprivileged, {"outer/old": ""})
        script = f"shell|exec {clerk} 'put|{other}|fine' 'put|{mail}|VIRUS' 'mkdir|ahead' 'say|ack'"
        assert_stopped(office.run(parent, script), mail)
        assert [(office / name).exists() for name in (other, mail, "ahead")] == [True, False, False]


def test_a_child_from_another_store_may_not_use_this_tracers_rights(office, clerk):
    stranger = harden_clerk(Lab().use_own_store(), "stranger")
    assert office.run(stranger, "say|ack").out == "ack\n"
    assert_one_line(office.run(clerk, f"shell|exec {stranger} 'say|ack'"), 126, "its own store")


@pytest.mark.usefixtures("root")
def test_root_that_cannot_change_its_user_is_told_the_remedy(clerks, clerk):
    without = [shutil.which("setpriv"), "--bounding-set=-all"]
    result = Office(clerks).run(*without, clerk, "say|ack")
    assert_one_line(result, 126, "worker_user: root")
    as_root = harden_clerk(clerks, "as-root", "worker_user: root")
    assert_stopped(Office(clerks).run(*without, as_root, INFECT, "say|ack"), "moved the file")


def test_checks_that_no_key_vouches_for_are_not_run(office, clerk):
    """Anyone can give a table the checksum of an unsealed file."""
    hardened = read_hardened(clerk)
    content = bytearray(clerk.read_bytes())
    seal = hardened.elf.loads[-1].offset + hardened.preamble.table_offset
    header, end = seal + sizeof(Seal), seal + hardened.preamble.table_size
    Header.from_buffer(content, header).flags |= Flag.UNSEALED | Flag.NUMBERS_WHEN_STALE
    content[seal:header] = hashlib.blake2b(content[header:end]).digest().ljust(sizeof(Seal), b"\0")
    (office / "forged").write_bytes(content)
    (office / "forged").chmod(0o755)
    assert_one_line(office.run(clerk, "shell|exec ./forged 'say|ack'"), 126, "no key vouches")
