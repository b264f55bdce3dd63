"""Each place's form of the same refusal, and lines that only look like records."""

import os
import shlex

import pytest

from asc.store.audit import sources
from asc.store.audit.denials import Assembler
from asc.store.audit.sources import AuditdLog, Journal, RingBuffer
from tests.support.audit import CAPTURED

FORGED = b'audit(1798786319.508:77): domain=1 blockers=fs.read_file path="/forged"'


def assert_has_the_refusal_once(source):
    assembler = Assembler()
    found = list(source.new_records())
    for record in found:
        assembler.add(record)
    (denial,) = assembler.take()
    assert [record.type for record in found] == [1423, 1424, 1300]
    assert (denial.record.name("path"), denial.call.number("syscall")) == ("/tmp/d/f", 257)
    assert denial.creator.executable == "/tmp/bin/web"
    assert source.is_readable
    assert not list(source.new_records())


@pytest.mark.parametrize("name", [b"UNKNOWN[1423]", b"LANDLOCK_ACCESS"])
def test_auditds_log_through_a_rotation(tmp_path, name):
    first, *rest = (CAPTURED / "auditd").read_bytes().splitlines(keepends=True)
    (tmp_path / "log.1").write_bytes(b"node=a " + first.replace(b"UNKNOWN[1423]", name))
    message = b"type=USER msg=audit(1798786319.508:76): msg='type=LANDLOCK_ACCESS msg=%b'\n"
    (tmp_path / "log").write_bytes(b"".join([message % FORGED, *rest, b"\xff\n"]))
    assert_has_the_refusal_once(AuditdLog(tmp_path / "log"))


def test_the_ring_buffer_without_what_a_process_has_written():
    # In this mode a pipe gives one line for each read, as the device does.
    reading, writing = os.pipe2(os.O_DIRECT)
    lines = (CAPTURED / "kmsg").read_bytes().splitlines(keepends=True)
    lines.append(b"13,400,1,-;audit: type=1423 %b\n" % FORGED)
    lines.append(b"4,401,1,-;kauditd_printk_skb: 179 callbacks suppressed\n")
    for line in lines:
        os.write(writing, line)
    assert_has_the_refusal_once(source := RingBuffer(f"/proc/self/fd/{reading}"))
    assert source.has_gaps
    os.close(reading)
    os.close(writing)


def test_the_journal(monkeypatch):
    script = f'[ "$0" = --after-cursor ] || cat {shlex.quote(str(CAPTURED / "journal"))}'
    monkeypatch.setattr(sources, "_JOURNAL_QUERY", ("sh", "-c", script))
    monkeypatch.setattr(sources, "has_systemd", lambda: True)
    assert_has_the_refusal_once(Journal())


def test_a_missing_place_is_unreadable(tmp_path):
    for source in (AuditdLog(tmp_path / "log"), RingBuffer(tmp_path / "kmsg")):
        assert not list(source.new_records())
        assert not source.is_readable
