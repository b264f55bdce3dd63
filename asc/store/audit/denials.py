"""Joins the records that together describe one denial.

A LANDLOCK_ACCESS record names only a domain and an object. The process is in the SYSCALL record
with the same stamp, if the host keeps those. The program that has made the domain is in a
LANDLOCK_DOMAIN record, which the kernel writes only with that domain's first denial.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from asc.store.audit.records import Record, RecordType, Stamp

# The record of a domain's end can be lost in a flood, so the oldest domains must give way.
_MOST_DOMAINS = 4096


class Process(NamedTuple):
    pid: int
    user: int
    executable: str


@dataclass(frozen=True)
class Denial:
    """A LANDLOCK_ACCESS or SECCOMP record. Either process stands in if the other is unknown."""

    record: Record
    call: Record | None  # This has the system call's number.
    process: Process  # The kernel has refused this process.
    creator: Process  # This process has made the Landlock domain.


@dataclass
class _Pending:
    records: list[Record] = field(default_factory=list)
    call: Record | None = None


def _process_in(record: Record) -> Process | None:
    pid, user, executable = record.number("pid"), record.number("uid"), record.name("exe")
    if pid is None or user is None or not executable:
        return None
    return Process(pid, user, executable.removesuffix(" (deleted)"))


class Assembler:
    """Takes records in the kernel's order. A record may come again, from another log."""

    def __init__(self) -> None:
        self.creators: dict[str, Process] = {}  # The keys are the ids of Landlock domains.
        self._pending: dict[Stamp, _Pending] = {}
        self._ended: set[str] = set()

    @property
    def is_idle(self) -> bool:
        return not self._pending

    def add(self, record: Record) -> None:
        if record.type == RecordType.LANDLOCK_DOMAIN:
            domain = record.fields.get("domain", "")
            if creator := _process_in(record):
                self.creators[domain] = creator
            else:
                self._ended.add(domain)
            return
        if record.type != RecordType.SYSCALL:
            records = self._pending.setdefault(record.stamp, _Pending()).records
            if record not in records:
                records.append(record)
        if record.type != RecordType.LANDLOCK_ACCESS and record.stamp in self._pending:
            self._pending[record.stamp].call = record

    def take(self, older_than: float = math.inf) -> list[Denial]:
        """Returns the denials that are complete, and those from before this time as they are."""
        due = [
            stamp
            for stamp, pending in self._pending.items()
            if pending.call or stamp.milliseconds < older_than * 1000
        ]
        denials = []
        for pending in map(self._pending.pop, sorted(due)):
            process = pending.call and _process_in(pending.call)
            for record in pending.records:
                if creator := self.creators.get(record.fields.get("domain", ""), process):
                    denials.append(Denial(record, pending.call, process or creator, creator))
        self._forget_domains()
        return denials

    def _forget_domains(self) -> None:
        in_use = {r.fields.get("domain") for each in self._pending.values() for r in each.records}
        for domain in self._ended - in_use:
            self.creators.pop(domain, None)
        self._ended &= in_use
        while len(self.creators) > _MOST_DOMAINS:
            del self.creators[next(iter(self.creators))]
