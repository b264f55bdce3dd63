"""Reads the events that the collector has written to the systemd journal."""

import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from asc.store.locations import SYSTEM_STORE, default_store
from asc.store.log import Event, parse_event
from asc.store.services import has_systemd
from policygen.errors import AscError, Warn

MESSAGE_ID = "8c1f0a6e5b7d4c29a3e4d09b61f27c53"
_SUFFIX = ".service"
_QUERY = (
    *("journalctl", "--system", "--quiet", "--no-pager", "--all", "--output=json"),
    "--output-fields=ASC_EVENT,ASC_UNIT,ASC_USER,ASC_COUNT,ASC_SAMPLED,ASC_AUDIT",
    # Anyone can write an entry with this id, but only journald sets a field with an underscore.
    *(f"MESSAGE_ID={MESSAGE_ID}", "_UID=0", "_SYSTEMD_UNIT=asc-journal.service"),
)


def has_journal(unit: str | None) -> bool:
    """Whether the journal counts. Another user than root gets it by asking for a unit."""
    is_asked_for = unit is not None and not os.environ.get("ASC_HOME")
    return has_systemd() and (is_asked_for or default_store() == SYSTEM_STORE.resolve())


@dataclass(frozen=True)
class UnitFilter:
    """Matches the events of a service, and those of its instances."""

    name: str

    @staticmethod
    def named(name: str) -> "UnitFilter":
        """Completes the name, and follows an alias such as sshd, as systemctl does."""
        stem = name.removesuffix(_SUFFIX).removesuffix("@")
        if not re.fullmatch(r"[A-Za-z0-9:_.\\@-]+", stem):
            raise AscError(
                f"`{name[:80]}` is not a unit's name", "`systemctl list-units` lists the names"
            )
        command = ("systemctl", "show", "--value", "--property=Id", "--", stem + _SUFFIX)
        real = has_systemd() and subprocess.run(command, capture_output=True, text=True).stdout
        return UnitFilter((real or "").strip() or stem + _SUFFIX)

    def matches(self, event: Event) -> bool:
        unit: str = event["unit"] or ""
        return unit == self.name or unit.startswith(f"{self.name.removesuffix(_SUFFIX)}@")


def parse_entry(line: bytes) -> tuple[str, Event] | None:
    """Returns the cursor and the event in a line of `journalctl --output=json`."""
    try:
        entry = json.loads(line)
        event = parse_event(entry["ASC_EVENT"].encode())
        user = entry["ASC_USER"]
        added = {
            "unit": entry.get("ASC_UNIT"),
            # journalctl gives a value that is not printable text as a list of bytes.
            "user": user if isinstance(user, str) else os.fsdecode(bytes(user)),
            "count": int(entry["ASC_COUNT"]),
            "sampled": "ASC_SAMPLED" in entry,
            "audit": entry.get("ASC_AUDIT"),
        }
        return (entry["__CURSOR"], event | added) if event else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def read_journal(warn: Warn) -> dict[str, Event]:
    """Returns the events by their cursors, oldest first."""
    # journald writes an entry a moment after it was sent. Only root can ask it to catch up.
    subprocess.run(("journalctl", "--sync"), capture_output=True)
    done = subprocess.run(_QUERY, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0].rstrip(".")
        warn(f"can't read the journal, so the events of services are left out: {reason}")
    return dict(filter(None, map(parse_entry, done.stdout.splitlines())))


@contextmanager
def following_journal(since: int) -> Iterator[int]:
    """Yields a descriptor with a line for `parse_entry` for each entry from that time on."""
    command = (*_QUERY, "--follow", "--no-tail", f"--since=@{since}")
    # setpriv ends journalctl even if this process is killed.
    with subprocess.Popen(
        ("setpriv", "--pdeathsig=TERM", *command), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as journalctl:
        assert journalctl.stdout
        try:
            yield journalctl.stdout.fileno()
        finally:
            journalctl.terminate()
