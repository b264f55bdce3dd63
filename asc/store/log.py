"""Reads the event logs. A confined program can write to its log, so every line is validated."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from asc.store.events import FIELDS, LOG_NAME
from asc.store.locations import default_store, state_directory
from policygen.errors import AscError, Warn

Event: TypeAlias = dict[str, Any]

_MAX_TIME = 1 << 36
_TEXT_FIELDS = ("target", "source", "state", "variable", "load", "finding", "aftermath")


def log_directories() -> list[Path]:
    return list(dict.fromkeys([default_store(), state_directory().resolve()]))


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


def events_in(path: Path, warn: Warn) -> Iterator[Event]:
    try:
        lines = path.read_bytes().splitlines()
    except PermissionError:
        warn(f"only its owner can read {path}, so its events are left out")
        return
    except OSError:
        return
    for line in lines:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if _is_event(event):
            event |= {name: _as_text(event[name]) for name in _TEXT_FIELDS}
            # The id is a hash of the line, so that it stays the same when the log rotates.
            yield {**event, "id": hashlib.blake2b(line, digest_size=4).hexdigest()}


def read_events(warn: Warn) -> list[Event]:
    """Returns the events of all this user's logs, oldest first."""
    paths = [
        directory / name for directory in log_directories() for name in (f"{LOG_NAME}.1", LOG_NAME)
    ]
    return sorted(
        (e for path in paths for e in events_in(path, warn)), key=lambda event: event["time"]
    )


def find_event(identifier: str | None, warn: Warn) -> Event:
    """Returns the event with this id, or else the latest."""
    events = [e for e in read_events(warn) if identifier is None or e["id"] == identifier.lower()]
    if events:
        return events[-1]
    if identifier:
        raise AscError(f"there is no event {identifier}", "`asc log` lists them, each by its id")
    raise AscError("nothing has been refused", "if you expected otherwise, check ASC_HOME")
