"""Merges the events in the logs, the journal and the kernel's audit log, once or as they arrive."""

import os
import select
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

from asc.store.audit.log import AuditLog
from asc.store.audit.sources import host_sources
from asc.store.journal import (
    UnitFilter,
    following_journal,
    has_journal,
    parse_entry,
    read_journal,
)
from asc.store.log import Event, LogTail, events_in, is_unconfirmed, log_directories, log_paths
from policygen.errors import AscError, Warn

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_BETWEEN_AUDIT_LOOKS = 1  # Each of these looks runs journalctl.


class History:
    """The events that this user can read: all of them, or those of one unit."""

    def __init__(self, unit: str | None, warn: Warn) -> None:
        self.unit = None if unit is None else UnitFilter.named(unit)
        self.has_journal = has_journal(unit)
        self._warn = warn
        # Only the collector can tell a unit, so the audit log itself has no event of one.
        self._audit = AuditLog([] if self.unit else host_sources())
        self._is_collected: dict[str, bool] = {}

    def nothing_found(self) -> str:
        if self.unit:
            return f"no refusals of {self.unit.name} in the journal"
        places = [*map(str, log_directories()), *["the journal"] * self.has_journal]
        return f"no refusals in {' or '.join(places)}"

    def _is_wanted(self, event: Event) -> bool:
        if self.unit:
            return self.unit.matches(event)
        if not event["audit"]:
            return True
        # The collector has copied a service's audit records, so the first source to have them wins.
        is_collected = event["unit"] is not None
        return self._is_collected.setdefault(event["audit"], is_collected) == is_collected

    def _selected(self, *sources: Iterable[Event]) -> list[Event]:
        return sorted(filter(self._is_wanted, chain(*sources)), key=lambda event: event["time"])

    def _journal(self) -> dict[str, Event]:
        return read_journal(self._warn) if self.has_journal else {}

    def _read(self) -> list[Event]:
        logs = (events_in(path, self._warn) for path in log_paths())
        return self._selected(*logs, self._journal().values(), self._audit.new_events())

    def _blind_spot(self, events: list[Event]) -> AscError | None:
        # Only root can ask about auditing, but a user who gets its events needn't ask.
        if os.geteuid() and any(event["audit"] for event in events):
            return None
        return self._audit.blind_spot(self.unit.name if self.unit else None)

    def _warn_of_blind_spot(self, events: list[Event]) -> list[Event]:
        if error := self._blind_spot(events):
            self._warn(str(error))
        return events

    def read(self) -> list[Event]:
        """Returns the events, oldest first."""
        return self._warn_of_blind_spot(self._read())

    def find(self, identifier: str | None) -> Event:
        """Returns the event with this id, or else the latest that is not unconfirmed."""
        events = self._read()
        if identifier is not None:
            if found := [event for event in events if event["id"] == identifier.lower()]:
                return found[-1]
            raise AscError(
                f"there is no event {identifier}", "`asc log` lists them, each by its id"
            )
        if found := [event for event in events if not is_unconfirmed(event)]:
            return self._warn_of_blind_spot(found)[-1]
        if error := self._blind_spot(events):
            raise AscError(f"no refusal was logged, but {error.cause}", error.remedy)
        if self.unit:
            raise AscError(f"there are {self.nothing_found()}", "`asc log` lists all refusals")
        raise AscError("nothing has been refused", "if you expected otherwise, check ASC_HOME")

    def follow(self) -> Iterator[Event]:
        """Yields the events so far, and then each new one, without end."""
        start, logs = int(time.time()), LogTail(self._warn)
        earlier = self._journal()
        events = self._selected(logs.new_events(), earlier.values(), self._audit.new_events())
        yield from self._warn_of_blind_spot(events)
        with ExitStack() as stack:
            pipes = [stack.enter_context(following_journal(start))] if self.has_journal else []
            rest, next_audit_look = b"", 0.0
            while True:
                lines: list[bytes] = []
                for pipe in select.select(pipes, [], [], _SECONDS_BETWEEN_LOOKS)[0]:
                    if not (chunk := os.read(pipe, 1 << 16)):
                        raise AscError("journalctl has ended", "see its message above")
                    *lines, rest = (rest + chunk).split(b"\n")
                entries = filter(None, map(parse_entry, lines))
                later = [event for cursor, event in entries if cursor not in earlier]
                if time.monotonic() >= next_audit_look:
                    later += self._audit.new_events(is_last_look=False)
                    next_audit_look = time.monotonic() + _SECONDS_BETWEEN_AUDIT_LOOKS
                yield from self._selected(logs.new_events(), later)
