"""Parses the kernel's audit records, as in `audit(1700000000.123:45): key=value key=value`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

_RECORD = re.compile(r"audit\((\d{1,10})\.(\d{3}):(\d{1,10})\): (.*)", re.ASCII)
_HEXADECIMAL = re.compile("(?:[0-9A-F]{2})+")


class RecordType(IntEnum):
    """The types that asc reads, under auditd's names."""

    SYSCALL = 1300
    SECCOMP = 1326
    LANDLOCK_ACCESS = 1423
    LANDLOCK_DOMAIN = 1424


class Stamp(NamedTuple):
    """All records about one system call have the same stamp."""

    milliseconds: int
    serial: int


@dataclass(frozen=True)
class Record:
    type: RecordType
    stamp: Stamp
    fields: Mapping[str, str] = field(hash=False)

    def number(self, key: str, base: int = 10) -> int | None:
        try:
            return int(self.fields[key], base)
        except (KeyError, ValueError):
            return None

    def name(self, key: str) -> str | None:
        """Decodes a name that a process has chosen.

        The kernel quotes it, unless it has a space, a quote or a byte that is not printable ASCII.
        Such a name is in hexadecimal, so no name can start another field or line.
        """
        value = self.fields.get(key, "")
        if _HEXADECIMAL.fullmatch(value):
            return os.fsdecode(bytes.fromhex(value))
        return value[1:-1] if value.startswith('"') and value.endswith('"') else None


def record_of(kind: int, stamp: Stamp, text: str) -> Record | None:
    """Returns None for a type that asc doesn't read."""
    try:
        record_type = RecordType(kind)
    except ValueError:
        return None
    pairs = (word.partition("=") for word in text.split(" "))
    return Record(record_type, stamp, {key: value for key, equals, value in pairs if equals})


def parse_record(kind: int, text: bytes) -> Record | None:
    if not (match := _RECORD.match(text.decode("ascii", "replace"))):
        return None
    return record_of(kind, Stamp(int(match[1] + match[2]), int(match[3])), match[4])
