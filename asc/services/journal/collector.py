"""The collector takes the events of hardened system services, and writes them to the journal.

systemd starts it for the first datagram, whose format kernel-verifier/seal/collector.h gives, or
for the first audit record that may be a service's.
"""

import contextlib
import os
import re
import select
import signal
import socket
import struct
import time
from collections.abc import Sequence
from pathlib import Path

from asc.services.journal.audit import AuditListener, listening_to_audit
from asc.services.journal.entries import JOURNAL_SOCKET, write_entry
from asc.services.journal.floods import Entry, FloodControl
from asc.services.journal.learning import Observations
from asc.services.journal.senders import Origin, Sender, Senders
from asc.store.events import COLLECTOR_NAME, FIELDS, LOG_LIMIT, LOG_NAME, RULES
from asc.store.log import Event, as_line, parse_event
from asc.store.services import Service, read_service, readable_services
from asc.store.store import Store
from policygen.errors import AscError

_FIRST_SOCKET = 3
_IDLE_SECONDS = 30
_LARGEST_DATAGRAM = 40 << 10
_LARGEST_BESIDE_TARGET = 12 << 10
# The kernel queues fewer datagrams than this on a socket, unless its limit has been raised a lot.
_LONGEST_QUEUE = 4096
_CREDENTIALS = struct.Struct("iII")
_HEADER = re.compile(rb"([!-~]{1,255})(?: ([0-9]{1,10}))?")
_DRAIN = b"drain"
_ACTIONS = ("killed", "errno", "audited", "numbers-only")
_NUMBERS = ("version", "time", "pid", "number")
_LISTS = ("arguments", "access")


def _is_text(value: object) -> bool:
    """A sender writes each byte above 127 as a surrogate, and no other surrogate can be encoded."""
    return isinstance(value, str) and not re.search("[\0\ud800-\udc7f\udd00-\udfff]", value)


def _is_well_formed(event: Event) -> bool:
    """A log's reader tolerates odd values, but those must not get into the journal or a policy."""
    others = [event[name] for name in FIELDS if name not in (*_NUMBERS, *_LISTS)]
    return (
        all(type(event[name]) is int and 0 <= event[name] < 1 << 36 for name in _NUMBERS)
        and all(len(event[name]) <= 6 and all(map(_is_text, event[name])) for name in _LISTS)
        and all(value is None or _is_text(value) for value in others)
        and event["rule"] in RULES
        and event["action"] in _ACTIONS
        and len(as_line(event | {"target": None})) <= _LARGEST_BESIDE_TARGET
    )


def _is_learning(service: Service) -> bool:
    """The processes that were learning still run for a while after a trial has begun."""
    return any(each and each.learns for each in (service.current, service.trial))


class Collector:
    """Serves datagram sockets that pass on their senders' credentials."""

    def __init__(
        self,
        store: Store,
        listeners: Sequence[socket.socket],
        senders: Senders,
        journal: Path = JOURNAL_SOCKET,
        audit: Sequence[AuditListener] = (),
    ) -> None:
        self._store, self._listeners, self._senders = store, listeners, senders
        self._journal, self._audit = journal, audit
        self._floods = FloodControl(self._write)
        self._observations: dict[str, Observations] = {}
        self._waiting_for_drain: list[tuple[socket.socket, bytes]] = []

    def _write(self, entry: Entry) -> None:
        try:
            write_entry(entry, self._journal)
        except OSError:
            self._write_to_log(entry)

    def _write_to_log(self, entry: Entry) -> None:
        """Stands in for the journal. The log names no user, so it takes only services' events."""
        if entry.origin.unit and not entry.origin.is_ordinary:
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with (
                contextlib.suppress(OSError),
                open(os.open(self._store.path / LOG_NAME, flags, 0o600), "ab") as log,
            ):
                if log.tell() <= 2 * LOG_LIMIT:
                    log.write(as_line(entry.event) + b"\n")

    def _learn(self, origin: Origin, event: Event) -> bool:
        """Returns whether the event is an observation of a learning service, and no refusal."""
        if not (origin.unit and event["action"] == "audited"):
            return False
        try:
            service = read_service(self._store, origin.unit)
            if not _is_learning(service):
                return False
            if not origin.may_teach:
                return True
            if origin.unit not in self._observations:
                self._observations[origin.unit] = Observations(service.observations)
            return self._observations[origin.unit].add(event)
        except (AscError, OSError):
            return False

    def _handle(self, sender: Sender, datagram: bytes) -> None:
        first_line, _, line = datagram.partition(b"\n")
        header = _HEADER.fullmatch(first_line)
        event = parse_event(line) if header else None
        if not (header and event and _is_well_formed(event)):
            return
        user = int(header[2]) if header[2] and int(header[2]) < (1 << 32) - 1 else None
        origin = self._senders.origin(sender, header[1].decode(), user)
        event = {name: event[name] for name in (*FIELDS, "audit")}
        # The administrator acts on these words, so they are not the sender's to choose.
        event |= {"reason": RULES[event["rule"]].reason, "next": RULES[event["rule"]].next_step}
        # An event from the future would stay the latest for ever.
        event["time"] = min(event["time"], int(time.time()))
        if not self._learn(origin, event):
            self._floods.add(origin, event, time.monotonic())

    def _receive(self, listener: socket.socket) -> bool:
        """Handles one datagram, or returns False if none is waiting."""
        try:
            # There is room only for the credentials, so the kernel drops any passed descriptor.
            datagram, extras, flags, address = listener.recvmsg(
                _LARGEST_DATAGRAM, socket.CMSG_LEN(_CREDENTIALS.size), socket.MSG_DONTWAIT
            )
        except BlockingIOError:
            return False
        kinds = [(level, kind) for level, kind, _ in extras]
        if kinds != [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS)] or flags & socket.MSG_TRUNC:
            return True
        pid, user, _ = _CREDENTIALS.unpack(extras[0][2])
        if datagram != _DRAIN:
            self._handle(Sender(pid, user), datagram)
        elif address and user == os.geteuid():
            self._waiting_for_drain.append((listener, address))
        return True

    def _take_audit_records(self, is_last_look: bool = False) -> None:
        for listener in self._audit:
            for origin, event in listener.new_events(is_last_look):
                self._floods.add(origin, event, time.monotonic())

    def _catch_up(self) -> None:
        """Handles all that is waiting, writes every count, and answers those who asked for that."""
        askers, self._waiting_for_drain = self._waiting_for_drain, []
        for listener in self._listeners:
            for _ in range(_LONGEST_QUEUE):
                if not self._receive(listener):
                    break
        self._take_audit_records(is_last_look=True)
        self._floods.write_counts(time.monotonic(), even_if_early=True)
        for listener, address in askers:
            with contextlib.suppress(OSError):
                listener.sendto(_DRAIN, socket.MSG_DONTWAIT, address)

    def _is_needed(self) -> bool:
        if not (self._floods.is_idle and all(each.is_idle for each in self._audit)):
            return True
        # A short-lived worker would be gone before a new collector could confirm its observations.
        return any(map(_is_learning, readable_services(self._store)))

    def run(self, stop: socket.socket, idle_seconds: float = _IDLE_SECONDS) -> None:
        """Returns once `stop` is readable, or once an exit would forget nothing."""
        sockets = [stop, *self._listeners, *(each.channel for each in self._audit)]
        last_event = next_count = time.monotonic()
        while time.monotonic() < last_event + idle_seconds or self._is_needed():
            ready, _, _ = select.select(sockets, [], [], 1)
            if stop in ready:
                break
            if ready:
                last_event = time.monotonic()
            for listener in self._listeners:
                if listener in ready:
                    self._receive(listener)
            self._take_audit_records()
            while self._waiting_for_drain:
                self._catch_up()
            if time.monotonic() >= next_count:
                self._floods.write_counts(time.monotonic())
                next_count = time.monotonic() + 1
        else:
            return  # systemd starts a new collector for whatever has arrived since.
        self._catch_up()
        while self._waiting_for_drain:
            self._catch_up()


def collect() -> None:
    """Serves the sockets that systemd has passed, until it is idle or gets SIGTERM."""
    count = os.environ.pop("LISTEN_FDS", "")
    if os.environ.pop("LISTEN_PID", "") != str(os.getpid()) or not count.isdecimal():
        raise AscError("the collector has no socket", "run `systemctl start asc-journal.socket`")
    stop, signalled = socket.socketpair()
    signalled.setblocking(False)
    signal.set_wakeup_fd(signalled.fileno())
    signal.signal(signal.SIGTERM, lambda *_: None)
    store, senders = Store.default(), Senders()
    sockets = [socket.socket(fileno=_FIRST_SOCKET + i) for i in range(int(count))]
    listeners = [each for each in sockets if each.family == socket.AF_UNIX]
    with contextlib.ExitStack() as stack:
        audit = [
            stack.enter_context(listening_to_audit(each, store, senders))
            for each in sockets
            if each.family == socket.AF_NETLINK
        ]
        Collector(store, listeners, senders, audit=audit).run(stop)


def drain(store: Store, seconds: float = 120) -> None:
    """Returns once the collector has handled all that was sent before, and written its counts.

    It returns at once if nothing listens in the store, since no event can be waiting then.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.bind("")
        channel.settimeout(seconds)
        try:
            # Only the collector can send to a socket that is connected to it.
            channel.connect(str(store.path / COLLECTOR_NAME))
        except OSError:
            return
        try:
            channel.send(_DRAIN)
            channel.recv(len(_DRAIN))
        except OSError as error:
            raise AscError(
                "the collector of services' events doesn't answer",
                "see `systemctl status asc-journal.service`",
            ) from error
