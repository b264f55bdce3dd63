"""Reads audit records from the three places where a host may keep them.

While auditd runs, it gets them. Otherwise the kernel prints them to its ring buffer, but only ten
lines in five seconds. journald can listen besides.
"""

import contextlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from asc.store.audit.records import Record, RecordType, Stamp, parse_record, record_of
from asc.store.services import has_systemd
from asc.store.tail import Tail

_AUDITD_SETTINGS = Path("/etc/audit/auditd.conf")
_AUDITD_LOG = "/var/log/audit/audit.log"
# An auditd that is older than the kernel doesn't know Landlock's types by name. After the byte
# 0x1d, it adds fields of its own.
_AUDITD_LINE = re.compile(
    rb"(?:node=\S+ )?type=(?:(%b)|UNKNOWN\[(\d{4})\]) msg=([^\x1d]*)"
    % "|".join(RecordType.__members__).encode()
)
_KERNEL_LINE = re.compile(rb"audit: type=(\d{4}) (.*)")
# The first number is the facility and the priority. A process can't write with facility 0.
_RING_BUFFER_LINE = re.compile(rb"[0-7],[^;]*;(.*)")
_SUPPRESSED = re.compile(rb"kauditd_printk_skb: \d+ callbacks suppressed")
_LONGEST_RING_BUFFER_LINE = 8192
_JOURNAL_QUERY = (
    *("journalctl", "--system", "--boot", "--quiet", "--all", "--output=json"),
    "--output-fields=MESSAGE,_AUDIT_TYPE,_AUDIT_ID,_SOURCE_REALTIME_TIMESTAMP",
    *(f"_AUDIT_TYPE={kind}" for kind in RecordType if kind != RecordType.SYSCALL),
    *("+", f"_AUDIT_TYPE={RecordType.SYSCALL}", "_AUDIT_FIELD_SUCCESS=no"),
    *("+", "_TRANSPORT=kernel", "SYSLOG_FACILITY=0"),
)


class Source(Protocol):
    """The attributes describe what `new_records` has found so far."""

    is_readable: bool
    is_lossless: bool  # It has had records that no rate limit applied to.
    has_gaps: bool  # The kernel has said that its rate limit has dropped records.

    def new_records(self) -> Iterator[Record]:
        """Yields the records that have arrived since the last call, oldest first."""


def auditd_log() -> Path:
    try:
        settings = _AUDITD_SETTINGS.read_text(errors="surrogateescape")
    except OSError:
        settings = ""
    match = re.search(r"^\s*log_file\s*=\s*(\S+)", settings, re.M)
    return Path(match[1] if match else _AUDITD_LOG)


class AuditdLog:
    """auditd's current log, and the one before it."""

    def __init__(self, path: Path) -> None:
        self._paths, self._tail = (path.with_name(f"{path.name}.1"), path), Tail()
        self.is_readable = self.is_lossless = self.has_gaps = False

    def new_records(self) -> Iterator[Record]:
        for path in self._paths:
            try:
                lines = self._tail.new_lines(path)
            except OSError:
                continue
            self.is_readable = self.is_lossless = True
            for match in filter(None, map(_AUDITD_LINE.match, lines)):
                kind = RecordType[match[1].decode()] if match[1] else int(match[2])
                if record := parse_record(kind, match[3]):
                    yield record


class _KernelMessages:
    """A source with the lines that the kernel prints."""

    is_readable = is_lossless = has_gaps = False

    def _record_in(self, message: bytes) -> Record | None:
        self.has_gaps |= bool(_SUPPRESSED.match(message))
        match = _KERNEL_LINE.match(message)
        return parse_record(int(match[1]), match[2]) if match else None


class RingBuffer(_KernelMessages):
    """The kernel's ring buffer. Its descriptor stays open, since that holds the position."""

    def __init__(self, device: Path = Path("/dev/kmsg")) -> None:
        self._device = -1
        with contextlib.suppress(OSError):
            self._device = os.open(device, os.O_RDONLY | os.O_NONBLOCK)
            self.is_readable = True

    def new_records(self) -> Iterator[Record]:
        while self.is_readable:
            try:
                line = os.read(self._device, _LONGEST_RING_BUFFER_LINE)
            except BrokenPipeError:
                continue  # The next line has been overwritten, so the oldest one follows.
            except BlockingIOError:
                return
            if not line:
                return  # A container has /dev/null in the device's place.
            if (match := _RING_BUFFER_LINE.match(line)) and (record := self._record_in(match[1])):
                yield record


class Journal(_KernelMessages):
    """This boot's journal, which has the records that journald has heard, or else the kernel's."""

    def __init__(self) -> None:
        self._position: tuple[str, ...] = ()

    def new_records(self) -> Iterator[Record]:
        if not has_systemd():
            return
        command = (*_JOURNAL_QUERY, *self._position)
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        self.is_readable |= bool(done.stdout)
        for entry in map(json.loads, done.stdout.splitlines()):
            self._position = ("--after-cursor", entry["__CURSOR"])
            # journalctl gives a message that is not text as a list, and no record is one.
            if isinstance(entry.get("MESSAGE"), str) and (record := self._record_of(entry)):
                yield record

    def _record_of(self, entry: dict[str, str]) -> Record | None:
        if "_AUDIT_TYPE" not in entry:
            return self._record_in(entry["MESSAGE"].encode())
        self.is_lossless = True
        stamp = Stamp(int(entry["_SOURCE_REALTIME_TIMESTAMP"]) // 1000, int(entry["_AUDIT_ID"]))
        return record_of(int(entry["_AUDIT_TYPE"]), stamp, entry["MESSAGE"])


def host_sources() -> list[Source]:
    return [AuditdLog(auditd_log()), Journal(), RingBuffer()]
