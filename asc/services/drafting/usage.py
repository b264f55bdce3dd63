"""Holds what is known about a service, and reads from its learning run what it has done."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from asc.store.locations import SYSTEM_STORE
from asc.store.log import Event
from policygen.learning.observations import Run, read_run
from policygen.metapolicy.landlock import METADATA
from policygen.syscalls.operations import NO_FAMILY, Family, families_of
from policygen.syscalls.table import NUMBERS

_EXEC_CALLS = ("execve", "execveat")
_DEPLOYMENT_ROOT = re.compile(rf"^{re.escape(str(SYSTEM_STORE))}/services/[^/]+/[0-9]+(?=/)")


def _packaged(path: str) -> str:
    """Returns the file of which `path` is a service copy, or else `path`."""
    return _DEPLOYMENT_ROOT.sub("", path)


@dataclass(frozen=True)
class Usage:
    unit: str
    programs: tuple[Path, ...]  # These are the packaged files, the main program first.
    events: Sequence[Event]
    startup_events: int  # This many of the events came before the unit had started.
    writable: tuple[Path, ...]  # State-, Runtime-, Cache-, LogsDirectory= and ReadWritePaths=
    readable: tuple[Path, ...]  # ConfigurationDirectory=
    package_files: tuple[Path, ...]
    may_trace: bool
    opens_sessions: bool
    has_private_tmp: bool = False
    has_open_program: bool = False  # Some program may load any library, and a list would end that.
    has_kernel: bool = False  # ascd is running.
    landlock_abi: int = 0

    def run(self, count: int | None = None) -> Run:
        """Reads the first `count` events, without the service's use of its own programs."""
        own = set(map(str, self.programs))

        def needs_entry(event: Event) -> bool:
            target = event["target"] or ""
            is_start = event["call"] in _EXEC_CALLS and target in own
            is_own = is_start or target.startswith(f"{SYSTEM_STORE}/")
            return not is_own and event["rule"] not in ("bypass", "deny")

        wanted = filter(needs_entry, self.events[:count])
        return read_run(wanted, NO_FAMILY, NO_FAMILY, lambda _: None)

    @property
    def calls(self) -> set[int]:
        """The calls that the run has logged."""
        return {NUMBERS[event["call"]] for event in self.events if event["call"] in NUMBERS}

    @property
    def bypasses(self) -> frozenset[str]:
        return frozenset(str(event["call"]) for event in self.events if event["rule"] == "bypass")

    @property
    def changes(self) -> Family:
        """Which of a file's mode, owner, times and attributes it has changed."""
        return families_of(self.calls) & METADATA

    @property
    def _execs(self) -> set[tuple[str, str]]:
        events = (e for e in self.events if e["call"] in _EXEC_CALLS and e["target"])
        return {(_packaged(e["program"] or ""), _packaged(e["target"] or "")) for e in events}

    @property
    def executed(self) -> set[str]:
        return {target for _, target in self._execs}

    @property
    def executes_itself(self) -> bool:
        return any(program == target for program, target in self._execs)
