"""Builds the entry of each process for `asc ps`."""

import os
import pwd
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from asc.explain.processes.executables import Executable, Executables, Table
from asc.explain.processes.in_force import Admissions
from asc.explain.processes.procfs import Process, all_pids, opened
from asc.explain.processes.restarts import Expectations, replaced_library
from asc.explain.processes.units import Units, units_of
from asc.store.drift import lacks_drop_in
from asc.store.service_copies import harden_command
from asc.store.store import Store
from policygen.errors import Warn
from policygen.phrases import counted
from rewriter.format import Flag

REFRESH = "asc refresh"


@dataclass(frozen=True)
class Entry:
    """One process. The field names are the keys of its JSON, and None stands for unknown."""

    pid: int
    user: str
    unit: str | None
    user_unit: str | None
    program: str
    store: str
    confined: bool | None = None
    back_end: str | None = None
    mode: str | None = None
    policy: str | None = None  # This is also None for a policy without a meta-policy.
    syscalls: int | None = None
    doubt: str | None = None  # This says why something is unknown.
    restart: str | None = None
    commands: list[str] = field(default_factory=list)


@cache
def _user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def _restart_commands(units: Units) -> list[str]:
    """Returns nothing for a session's process, which systemd can't start again."""
    unit, options = units.system, []
    if (uid := units.manager_uid) is not None:
        machine = [] if uid == os.geteuid() else [f"--machine={_user_name(uid)}@.host"]
        unit, options = units.user, ["--user", *machine]
    if not unit or not unit.endswith(".service"):
        return []
    return [shlex.join(["systemctl", *options, "restart", unit])]


def _back_end(process: Process, own: Table, table: Table | None) -> str | None:
    if process.is_traced_by_asc:
        return "tracer"
    # A program with deep rules starts without a tracer only if ascd has taken them.
    if table and table.policy.rules.left_for_tracer(beside_kernel=False):
        return "kernel"
    return "landlock" if (table or own).header.landlocked else "filter" if table else None


def _cgroup_of_init() -> str:
    try:
        cgroup = Process(1, Path("/proc/1")).cgroup
    except OSError:
        return ""
    return cgroup if cgroup.endswith("/init.scope") else ""


class _Survey:
    def __init__(self, stores: Sequence[Store]) -> None:
        self._executables, self._admissions = Executables(stores), Admissions()
        self._expected = {store: Expectations(store, self._executables) for store in stores}
        self._cgroup_of_init = _cgroup_of_init()

    def _units(self, process: Process) -> Units:
        return units_of(process.cgroup, self._cgroup_of_init)

    def _entry(self, process: Process, store: Store) -> Entry:
        user, units = _user_name(process.uid), self._units(process)
        return Entry(process.pid, user, *units, str(process.program), str(store.path))

    def _marked(self, entry: Entry, reason: str, needs_refresh: bool) -> Entry:
        commands = _restart_commands(Units(entry.unit, entry.user_unit))
        service = self._expected[Store(Path(entry.store))].services.get(entry.unit or "")
        if service and lacks_drop_in(service):
            commands = [harden_command(service.unit)]
        return replace(entry, restart=reason, commands=[*[REFRESH] * needs_refresh, *commands])

    def _unhardened(self, process: Process) -> Entry | None:
        program = process.program
        for store, expected in self._expected.items():
            if expected.should_be_hardened(program):
                reason, needs_refresh = "it runs an unhardened version of a hardened program", True
            elif (units := expected.units_that_harden(program)) and (
                self._units(process).system in units
            ):
                reason, needs_refresh = "it runs the packaged file, not its unit's copy", False
            else:
                continue
            if process.sees(store.path):
                entry = replace(self._entry(process, store), confined=False)
                return self._marked(entry, reason, needs_refresh)
        return None

    def _with_policy(self, entry: Entry, process: Process, table: Table | None) -> Entry:
        if not table:
            return replace(entry, doubt="you may not read its memory, or that names no seal")
        entry = replace(
            entry,
            confined=not table.has(Flag.AUDIT),
            policy=table.policy.recipe.meta_path or None,
            syscalls=table.call_count,
        )
        if table.has(Flag.AUDIT):
            return replace(entry, mode="learning" if table.has(Flag.LEARN) else "audit")
        if (is_numbers_only := self._admissions.is_numbers_only(process, table)) is None:
            doubt = "its libraries have changed, so it may have started numbers-only"
            return replace(entry, doubt=doubt)
        return replace(entry, mode="numbers-only" if is_numbers_only else "enforce")

    def _hardened(self, process: Process, executable: Executable) -> Entry:
        entry, own = self._entry(process, executable.store), executable.own
        if not own:
            return replace(entry, doubt="its file names the store, which doesn't vouch for it")
        # The name of a mounted copy is that of its mount point, which an upgrade takes away.
        recipe, file = own.policy.recipe, process.program
        if recipe.service_root:
            entry = replace(entry, program=recipe.service_program)
            file = Path(recipe.service_root + recipe.service_program)
        if not process.has_filter:
            return replace(entry, confined=False, doubt="it has no filter, and may be starting")

        table = self._admissions.table_of(process, executable)
        if not table and recipe.service_root:
            # Every seal of a service's copy has the same settings, and differs only in its calls.
            entry = replace(self._with_policy(entry, process, own), syscalls=None)
        else:
            entry = self._with_policy(entry, process, table)
        entry = replace(entry, back_end=_back_end(process, own, table))
        reason = self._expected[executable.store].why_superseded(file, executable)
        if not reason and entry.mode == "numbers-only":
            reason = "it started numbers-only"
        if not reason and (library := replaced_library(process, table or own)):
            reason = f"its library {library} has been replaced"
        if reason:
            # A unit refreshes its own copies. Any other program might not start without a refresh.
            return self._marked(entry, reason, needs_refresh=not recipe.service_root)
        if not table:
            return self._marked(entry, "it was sealed after it started", needs_refresh=False)
        if not table.means_the_same_as(executable.later or own):
            return self._marked(entry, "it has a newer seal", needs_refresh=False)
        return entry

    def entry_of(self, process: Process) -> Entry | None:
        executable = self._executables.at(process.directory / "exe")
        if executable is None:
            return self._unhardened(process)
        if isinstance(executable, Executable) and process.sees(executable.store.path):
            return self._hardened(process, executable)
        return None


def survey(stores: Sequence[Store], warn: Warn) -> list[Entry]:
    """Lists the processes that run these stores' programs, or that should."""
    inspector, entries, closed = _Survey(stores), [], 0
    for pid in all_pids():
        try:
            with opened(pid) as process:
                if entry := inspector.entry_of(process):
                    entries.append(entry)
        except (FileNotFoundError, ProcessLookupError):
            continue  # It has ended, or is a thread of the kernel.
        except OSError:
            # The kernel also denies access to a process that has just ended.
            closed += os.path.exists(f"/proc/{pid}")
    if os.geteuid() != 0:
        warn("you see only your own unprivileged processes; run this as root to see all")
    elif closed:
        warn(f"{counted(closed, 'running program')} can't be inspected, and may be missing here")
    return entries
