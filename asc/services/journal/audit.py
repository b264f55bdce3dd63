"""Listens to the kernel's audit records, and picks out the refusals of hardened services."""

import contextlib
import errno
import json
import math
import socket
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from asc.services.journal.audit_filter import attach_filter
from asc.services.journal.senders import Origin, Sender, Senders
from asc.store.audit.denials import Assembler, Denial, Process
from asc.store.audit.events import event_of
from asc.store.audit.owners import Owners
from asc.store.audit.records import RecordType, parse_record
from asc.store.log import Event
from asc.store.store import Store

_DOMAINS = Path("/run/asc-journal/domains.json")
_HEADER = struct.Struct("4xH10x")  # This takes the type from a `struct nlmsghdr`.
_LARGEST_RECORD = 1 << 16
# After so many records, the collector looks at its other sockets again.
_RECORDS_AT_ONCE = 4096
_SECONDS_FOR_A_CALL = 1
_KERNEL = 0


class AuditListener:
    """Reads a netlink socket that has joined the kernel's group for audit records."""

    def __init__(self, channel: socket.socket, store: Store, senders: Senders) -> None:
        self.channel, self._store, self._senders = channel, store, senders
        self._has_overflowed = False
        self.assembler = Assembler()

    @property
    def is_idle(self) -> bool:
        return self.assembler.is_idle

    def _receive(self) -> bool:
        """Takes one record, or returns False if none is waiting."""
        try:
            message, (port, _) = self.channel.recvfrom(_LARGEST_RECORD, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            if not self._has_overflowed:
                print("the kernel has dropped audit records that came too fast", file=sys.stderr)
            self._has_overflowed = True
            return True
        if port == _KERNEL:
            (kind,) = _HEADER.unpack_from(message)
            if record := parse_record(kind, message[_HEADER.size :]):
                self.assembler.add(record)
        return True

    def _origin(self, process: Process, claim: str | None) -> Origin:
        return self._senders.origin(Sender(process.pid, process.user), claim or "", None)

    def _refusal(self, denial: Denial, owners: Owners) -> tuple[Origin, Event] | None:
        # The collector has too little memory to read whichever file a record names.
        if denial.record.type != RecordType.SECCOMP and not owners.knows(denial.creator.executable):
            return None
        candidates = {
            program.unit: (program, found) for program, found in owners.candidates(denial)
        }
        if not candidates:
            return None
        # A refused child is often gone by now. Its unit is then the only one that runs the
        # program, or else that of the process that has made the domain.
        claim = next(iter(candidates)) if len(candidates) == 1 else None
        origin = self._origin(denial.process, claim or self._origin(denial.creator, None).unit)
        owner = candidates.get(origin.unit) or candidates.get(None)
        return (origin, event_of(denial, *owner)) if origin.unit and owner else None

    def new_events(self, is_last_look: bool) -> Iterator[tuple[Origin, Event]]:
        """Unless `is_last_look`, a fresh denial waits for the record of its system call."""
        for _ in range(_RECORDS_AT_ONCE):
            if not self._receive():
                break
        older_than = math.inf if is_last_look else time.time() - _SECONDS_FOR_A_CALL
        owners = Owners(self._store.path)
        for denial in self.assembler.take(older_than):
            if refusal := self._refusal(denial, owners):
                yield refusal


@contextlib.contextmanager
def listening_to_audit(
    channel: socket.socket, store: Store, senders: Senders, domains: Path = _DOMAINS
) -> Iterator[AuditListener]:
    """Hands the domains that are known from one collector to the next, in the file `domains`."""
    attach_filter(channel)
    listener = AuditListener(channel, store, senders)
    creators = listener.assembler.creators
    with contextlib.suppress(OSError, ValueError):
        creators |= {key: Process(*each) for key, each in json.loads(domains.read_bytes()).items()}
    try:
        yield listener
    finally:
        with contextlib.suppress(OSError):
            domains.write_text(json.dumps(creators))
