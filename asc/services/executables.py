"""Finds the programs that make up a service, by looking at its running processes."""

import contextlib
import os
import shlex
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from asc.services.packages import files_of, packages_of
from asc.services.start_command import start_commands
from asc.services.systemd import Unit
from asc.services.unit_files import own_assignments
from asc.store.file_metadata import refuse_privileged
from asc.store.ownership import untrusted_component
from asc.store.services import Service
from policygen.elf.file import read_elf
from policygen.errors import AscError
from rewriter.preamble import store_named_by

_SHELLS = Path("/etc/shells")
_SHARED_DIRECTORIES = {
    Path(prefix, name) for prefix in ("/usr", "/usr/local") for name in ("bin", "sbin", "libexec")
}


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    program: Path  # For a hardened copy, this is the packaged file.
    is_hardened: bool
    age: float  # This is in seconds.

    @property
    def is_traced(self) -> bool:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return b"\nTracerPid:\t0\n" not in Path(f"/proc/{self.pid}/status").read_bytes()
        return False


def _process(pid: int, copies: Mapping[Path, Path]) -> Process:
    executable = Path(f"/proc/{pid}/exe")
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    parent, start = int(fields[1]), int(fields[19]) / os.sysconf("SC_CLK_TCK")
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - start
    for program, copy in copies.items():
        if copy.exists() and copy.samefile(executable):
            return Process(pid, parent, program, True, age)
    path = Path(os.readlink(executable).removesuffix(" (deleted)"))
    return Process(pid, parent, path, bool(store_named_by(executable)), age)


def processes_of(service: Service) -> list[Process]:
    """Returns the unit's processes, without asc's helpers."""
    copies = service.copies(service.deployment) if service.deployment else {}
    found = []
    for pid in Unit(service.unit).pids():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            found.append(_process(pid, copies))
    return [process for process in found if process.program.parent != service.store.path]


def is_program(path: Path) -> bool:
    """Whether the file is an ELF executable, and so neither a script nor hardened already."""
    try:
        return os.access(path, os.X_OK) and not store_named_by(path) and bool(read_elf(path))
    except (AscError, OSError):
        return False


def can_be_hardened(path: Path) -> bool:
    try:
        refuse_privileged(path)
    except (AscError, OSError):
        return False
    return is_program(path)


def imports_of(program: Path) -> set[str]:
    """Returns the functions that a program takes from its libraries."""
    # The parser is slow to import, and a start of a service doesn't need it.
    from policygen.elf.linkage import read_linkage

    targets = read_linkage(read_elf(program)).slots.values()
    return {target.partition("@")[0] for target in targets if isinstance(target, str)}


def is_installed(program: Path) -> bool:
    """systemd makes an empty file where it is to mount a copy over a program that has gone."""
    return program.is_file() and (program.stat().st_size > 0 or os.access(program, os.X_OK))


def opens_sessions(programs: Iterable[Path]) -> bool:
    """Whether a service with these programs runs users' commands, as sshd and cron do."""
    return any(b"pam_open_session\0" in path.read_bytes() for path in programs if path.is_file())


def with_helpers(programs: Iterable[Path]) -> list[Path]:
    """Adds the programs of the same packages that the service may execute later.

    A helper is either named in a program, as sshd-session is, or lies in a directory from which
    the service runs several programs, as postfix's daemons do.
    """
    programs = list(programs)
    real = {program.resolve() for program in programs}
    counts = Counter(path.parent for path in real if path.parent not in _SHARED_DIRECTORIES)
    directories = {directory for directory, count in counts.items() if count > 1}
    contents = [program.read_bytes() for program in programs]

    def is_helper(path: Path) -> bool:
        if path in real or path.is_symlink() or not (path.is_file() and os.access(path, os.X_OK)):
            return False
        name = b"\0%s\0" % os.fsencode(path)
        is_wanted = path.parent in directories or any(name in content for content in contents)
        return is_wanted and can_be_hardened(path)

    unpackaged = (path for directory in directories for path in sorted(directory.iterdir()))
    return [*programs, *filter(is_helper, files_of(packages_of(programs)) or unpackaged)]


@cache
def _has_users(program: Path) -> bool:
    return program.is_file() and opens_sessions(with_helpers([program]))


def _roots(processes: list[Process], main_pid: int) -> list[Process]:
    """Returns the processes that the unit has started, with the main one first."""
    main = [process for process in processes if process.pid == main_pid]
    # The orphans in a login service's cgroup are its users' programs.
    if any(_has_users(process.program) for process in main):
        return main
    pids = {process.pid for process in processes}
    return main + [p for p in processes if p.parent not in pids and p.pid != main_pid]


def _lasting_descendants(roots: list[Process], processes: list[Process]) -> Iterator[Process]:
    """Yields the daemons behind wrappers, but not a command that serves a single request."""
    listed = shlex.split(_SHELLS.read_text(), comments=True) if _SHELLS.exists() else []
    shells = {Path(name).resolve() for name in ("/bin/sh", *listed)}
    pending = list(roots)
    for parent in pending:
        # A script may have started its daemon again a moment ago.
        least_age = 0 if parent.program.resolve() in shells else parent.age / 2
        children = [p for p in processes if p.parent == parent.pid and p.age >= least_age]
        if children and not _has_users(parent.program):
            pending += children
            yield from children


def _as_the_unit_names_it(program: Path, named: list[Path]) -> Path:
    """Prefers a symlink such as /usr/bin/python3, which outlives the version that it leads to."""
    same = (path for path in named if path.resolve() == program and not untrusted_component(path))
    return next(same, program)


def find_programs(service: Service) -> list[Path]:
    """Returns the programs of a running unit, with the main one first."""
    unit, processes = Unit(service.unit), processes_of(service)
    known = list(map(Path, service.current.programs)) if service.current else []
    # A hardened process runs a known program, even if an upgrade has left it without a name.
    plain = [process for process in processes if not (known and process.is_hardened)]
    roots = _roots(processes, unit.main_pid)
    daemons = [process.program for process in roots if process in plain]
    if not daemons and not known:
        raise AscError(f"{unit.name} has no process", "name the service that runs the daemon")
    own = {*files_of(packages_of([*daemons, *known]))}
    directories = {program.parent for program in daemons} - _SHARED_DIRECTORIES
    others = [p.program for p in _lasting_descendants(roots, processes) if p in plain]
    others += sorted(
        {p.program for p in plain if p.program in own or p.program.parent in directories}
    )
    named = [command.program for command in start_commands(own_assignments(unit))]

    by_file: dict[Path, Path] = {}
    for program in (*daemons, *known, *filter(can_be_hardened, dict.fromkeys(others))):
        if is_installed(program):
            by_file.setdefault(program.resolve(), _as_the_unit_names_it(program, named))
    if not by_file:
        raise AscError(f"the program of {unit.name} is gone", "restart the service, and try again")
    return with_helpers(by_file.values())
