"""Writes the collector's entries to the journal, by journald's native protocol."""

import socket
import struct
import syslog
from collections.abc import Mapping
from pathlib import Path

from asc.explain.events import journal_line
from asc.services.journal.floods import Entry
from asc.store.journal import MESSAGE_ID
from asc.store.log import as_line
from asc.store.users import user_name
from policygen.phrases import printable

JOURNAL_SOCKET = Path("/run/systemd/journal/socket")
_COPIED = ("pid", "program", "call", "rule", "target", "action", "source")
_PRIORITIES = {"killed": syslog.LOG_ERR, "audited": syslog.LOG_NOTICE}
# `journalctl` hides a longer field unless it is given --all, and a datagram's size is limited.
_LONGEST_FIELD = 4000


def _fields(entry: Entry) -> dict[str, object]:
    origin, user = entry.origin, user_name(entry.origin.user)
    event = entry.event | {"user": user, "count": entry.count, "sampled": entry.sampled}
    texts = {f"ASC_{name.upper()}": event[name] for name in _COPIED}
    return {
        "MESSAGE": printable(journal_line(event))[:_LONGEST_FIELD],
        "MESSAGE_ID": MESSAGE_ID,
        "PRIORITY": _PRIORITIES.get(entry.event["action"], syslog.LOG_WARNING),
        "SYSLOG_IDENTIFIER": "asc",
        # This field makes `journalctl -u` show the entry with the unit's own.
        "OBJECT_SYSTEMD_UNIT": origin.unit,
        "ASC_UNIT": origin.unit,
        "ASC_USER": user,
        "ASC_UID": origin.user,
        **{name: str(text)[:_LONGEST_FIELD] for name, text in texts.items() if text is not None},
        "ASC_COUNT": entry.count,
        "ASC_SAMPLED": 1 if entry.sampled else None,
        "ASC_AUDIT": event["audit"],
        "ASC_EVENT": as_line(event).decode(),
    }


def _datagram(fields: Mapping[str, object]) -> bytes:
    """Each value follows its length, so that no byte in it can start another field."""
    parts = []
    for name, value in fields.items():
        if value is not None:
            content = str(value).encode(errors="surrogateescape")
            parts += [name.encode(), b"\n", struct.pack("<Q", len(content)), content, b"\n"]
    return b"".join(parts)


def write_entry(entry: Entry, journal: Path) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.sendto(_datagram(_fields(entry)), str(journal))
