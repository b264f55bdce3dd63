"""Reads the event logs. A confined program can write to its log, so every line is validated."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from asc.store.events import FIELDS, LOG_NAME
from asc.store.locations import default_store, state_directory
from asc.store.tail import Tail
from policygen.errors import Warn

Event: TypeAlias = dict[str, Any]

_MAX_TIME = 1 << 36
_TEXT_FIELDS = ("target", "source", "state", "variable", "load", "finding", "aftermath")
# Only the collector and the kernel know these, so a line that has them is not believed.
_NOT_FROM_A_LOG = {"unit": None, "user": None, "count": 1, "sampled": False, "audit": None}


def log_directories() -> list[Path]:
    return list(dict.fromkeys([default_store(), state_directory().resolve()]))


def log_paths() -> list[Path]:
    return [each / name for each in log_directories() for name in (f"{LOG_NAME}.1", LOG_NAME)]


def is_unconfirmed(event: Event) -> bool:
    """Whether the collector couldn't tie the event to a service, so that it may be made up."""
    return event["user"] is not None and event["unit"] is None and event["audit"] is None


def _is_event(event: object) -> bool:
    return (
        isinstance(event, dict)
        and event.keys() >= set(FIELDS)
        and isinstance(event["time"], int)
        and 0 <= event["time"] < _MAX_TIME
        and isinstance(event["number"], int)
        and isinstance(event["arguments"], list)
        and isinstance(event["access"], list)
    )


def _as_text(value: object) -> str | None:
    """Decodes a field as a file name. The log stores raw bytes, but most names are UTF-8."""
    try:
        return os.fsdecode(os.fsencode(value)) if isinstance(value, str) else None
    except UnicodeEncodeError:
        return None


def parse_event(line: bytes) -> Event | None:
    """Returns the event in one line of a log, or None if the line is not an event."""
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return completed(event, line) if _is_event(event) else None


def completed(event: Event, line: bytes) -> Event:
    """Adds the fields that `asc log --json` has beyond those of the event's line."""
    # The id is a hash of the line, so that it stays the same when the log rotates.
    identifier = hashlib.blake2b(line, digest_size=4).hexdigest()
    texts = {name: _as_text(event[name]) for name in _TEXT_FIELDS}
    return {**event, **texts, **_NOT_FROM_A_LOG, "id": identifier}


def as_line(event: Event) -> bytes:
    """Returns the event as a log has it, without the newline."""
    return json.dumps({name: event[name] for name in FIELDS}).encode()


def _only_for_its_owner(path: Path) -> str:
    return f"only its owner can read {path}, so its events are left out"


def events_in(path: Path, warn: Warn) -> Iterator[Event]:
    try:
        lines = path.read_bytes().splitlines()
    except PermissionError:
        warn(_only_for_its_owner(path))
        return
    except OSError:
        return
    yield from filter(None, map(parse_event, lines))


class LogTail:
    """Reads each line of this user's logs once, also when a log is rotated meanwhile."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._tail = Tail()
        self._unreadable: set[Path] = set()

    def new_events(self) -> Iterator[Event]:
        for path in log_paths():
            try:
                yield from filter(None, map(parse_event, self._tail.new_lines(path)))
            except PermissionError:
                if path not in self._unreadable:
                    self._warn(_only_for_its_owner(path))
                self._unreadable.add(path)
            except OSError:
                continue
