"""Offers the kernel's audit log as one more log of events."""

import math
import os
import subprocess
import time
from collections.abc import Iterator, Sequence

from asc.store.audit.denials import Assembler, Denial
from asc.store.audit.events import event_of
from asc.store.audit.owners import Owners, Program, enforcement_of
from asc.store.audit.records import Record
from asc.store.audit.sources import Source, auditd_log
from asc.store.audit.visibility import audit_status, why_landlock_is_silent
from asc.store.locations import SYSTEM_STORE, default_store
from asc.store.log import Event
from asc.store.ownership import untrusted_component
from asc.store.services import has_systemd
from asc.store.users import is_ordinary, user_name
from policygen.errors import AscError
from policygen.phrases import listing

_SECONDS_FOR_A_CALL = 1
_SOCKET = "asc-audit.socket"


def _why_uncollected() -> AscError | None:
    if has_systemd() and subprocess.run(("systemctl", "is-active", "--quiet", _SOCKET)).returncode:
        return AscError(f"{_SOCKET} is not listening", "run `asc why` without `--unit`")
    return None


def _may_be_forged(program: Program, denial: Denial) -> bool:
    """Whether another user could have made the file name any meta-policy, such as a service's."""
    try:
        is_other = denial.creator.user not in (0, os.geteuid())
        return is_other and untrusted_component(program.file) is not None
    except OSError:
        return True


class AuditLog:
    """With ASC_HOME set, it has only the events of that store's programs."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources, self._assembler = sources, Assembler()
        self._only_store = default_store() if os.environ.get("ASC_HOME") else None
        self._seen: set[Record] = set()

    def _owners(self) -> Owners:
        return Owners(default_store(), self._only_store or SYSTEM_STORE)

    def _event(self, denial: Denial, owners: Owners) -> Event | None:
        for program, enforcement in owners.candidates(denial):
            # A person can run a service's copy, or give any file its path in a mount namespace.
            if program.unit and is_ordinary(denial.creator.user):
                return None
            if self._only_store in (None, enforcement.store):
                event = event_of(denial, program, enforcement)
                source = None if _may_be_forged(program, denial) else event["source"]
                return event | {"user": user_name(denial.process.user), "source": source}
        return None

    def new_events(self, is_last_look: bool = True) -> Iterator[Event]:
        """Unless `is_last_look`, a fresh denial waits for the record of its system call."""
        for record in (each for source in self._sources for each in source.new_records()):
            self._assembler.add(record)
        owners = self._owners()
        older_than = math.inf if is_last_look else time.time() - _SECONDS_FOR_A_CALL
        for denial in self._assembler.take(older_than):
            if denial.record not in self._seen and (event := self._event(denial, owners)):
                self._seen.add(denial.record)
                yield event

    def _why_incomplete(self) -> AscError | None:
        if any(source.is_lossless for source in self._sources):
            return None
        if audit_status().daemon:
            return AscError(
                f"an audit daemon takes the kernel's records, and {auditd_log()} can't be read",
                "enable systemd-journald-audit.socket, and restart systemd-journald",
            )
        if not any(source.is_readable for source in self._sources):
            return AscError("the kernel's ring buffer can't be read", "install auditd")
        if any(source.has_gaps for source in self._sources):
            return AscError(
                "the kernel's ring buffer has dropped audit records that came too fast",
                "install auditd, which gets them all",
            )
        return None

    def blind_spot(self, unit: str | None) -> AscError | None:
        """Says which programs' refusals may be missing from the events so far, and why."""
        error = why_landlock_is_silent() or (_why_uncollected() if unit else self._why_incomplete())
        names = {
            program.unit or program.path
            for program in (self._owners().known if error else ())
            if unit in (None, program.unit)
            and (found := enforcement_of(program))
            and found.rules.uses_landlock()
        }
        if not (error and names):
            return None
        programs = listing(names, shown=3)
        return AscError(
            f"asc can't see all that Landlock refuses to {programs}, since {error.cause}",
            error.remedy,
        )
