"""Finds the hardened program behind a denial, since other programs use Landlock and seccomp too."""

import contextlib
import os
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from asc.store.audit.denials import Denial
from asc.store.audit.records import RecordType
from asc.store.programs import read_hardened
from asc.store.registry import Record, Registry
from asc.store.services import readable_services
from asc.store.store import Store
from policygen.errors import AscError
from policygen.policy.rules import RuleSet

_KILL_PROCESS = 0x8000_0000


class Program(NamedTuple):
    """A hardened program, which runs under the name `path`. A service copy has a unit."""

    path: str
    file: Path
    unit: str | None = None


class Enforcement(NamedTuple):
    """What a program's policy leaves to the kernel."""

    store: Path
    rules: RuleSet
    kill_action: int | None = None  # Its filter gives this answer to a child's violation.
    children_source: str | None = None


@lru_cache(maxsize=1024)
def _read_enforcement(file: Path, _version: tuple[int, int]) -> Enforcement | None:
    try:
        hardened = read_hardened(file)
    except (AscError, OSError, ValueError):
        return None
    rules, children = hardened.policy.rules, hardened.policy.children
    if not children:
        return Enforcement(hardened.store, rules)
    return Enforcement(hardened.store, rules, children.kill_action, children.source)


def enforcement_of(program: Program) -> Enforcement | None:
    """Returns None if the file is gone, or is not hardened."""
    try:
        status = program.file.stat()
    except (OSError, ValueError):
        return None
    return _read_enforcement(program.file, (status.st_ino, status.st_ctime_ns))


def _may_have_meta_policy(record: Record) -> bool:
    """Most programs have none, and reading all their files would take seconds."""
    return bool(record.overrides or not record.installation or record.installation.recipe.meta_text)


class Owners:
    """The programs of some stores, as they were when this object first needed them."""

    def __init__(self, *stores: Path) -> None:
        self._stores = [Store(path) for path in dict.fromkeys(stores)]

    @cached_property
    def _copies(self) -> list[Program]:
        copies: list[Program] = []
        for service in (each for store in self._stores for each in readable_services(store)):
            if deployment := service.deployment:
                for packaged, copy in service.copies(deployment).items():
                    # A copy runs under its own path too, after an upgrade has detached its mount.
                    # A mount over a symlink lands on its target.
                    names = (os.path.realpath(packaged), copy) if deployment.is_mounted else (copy,)
                    copies += (Program(str(name), copy, service.unit) for name in names)
        return copies

    @cached_property
    def known(self) -> list[Program]:
        """The service copies, and the stores' other programs that may have a meta-policy."""
        installed: list[Path] = []
        for store in self._stores:
            with contextlib.suppress(OSError):
                records = Registry(store).records().values()
                installed += (record.path for record in records if _may_have_meta_policy(record))
        return [*self._copies, *(Program(os.path.realpath(path), path) for path in installed)]

    def knows(self, executable: str) -> bool:
        is_copy = any(copy.path == executable for copy in self._copies)
        return is_copy or any(Registry(s).record_of(Path(executable)) for s in self._stores)

    def candidates(self, denial: Denial) -> Iterator[tuple[Program, Enforcement]]:
        """Yields each program whose policy could have caused the denial, service copies first."""
        if denial.record.type == RecordType.SECCOMP:
            # No other filter answers with an action that the kernel doesn't define.
            action = denial.record.number("code", 16) or 0
            for program in self.known if action > _KILL_PROCESS else ():
                if (found := enforcement_of(program)) and found.kill_action == action:
                    yield program, found
            return
        name = denial.creator.executable
        for program in (*(c for c in self._copies if c.path == name), Program(name, Path(name))):
            if (found := enforcement_of(program)) and found.rules.asks_for_landlock:
                yield program, found
