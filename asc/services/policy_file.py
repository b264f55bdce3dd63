"""Chooses the text of a service's meta-policy, and keeps it in /etc/asc."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asc.services.copies import policies_of
from asc.services.drafting.conversion import Conversion, Terms, to_landlock, why_not_landlock
from asc.services.drafting.texts import Draft, default_text, draft
from asc.services.drafting.usage import Usage
from asc.services.executables import opens_sessions
from asc.services.packages import files_of, packages_of, with_siblings
from asc.services.sandbox import forbids_tracing
from asc.services.systemd import Unit
from asc.services.unit_files import own_assignments
from asc.store.atomic_files import numbered_name, replace_file
from asc.store.back_end import back_end_of
from asc.store.file_metadata import rewrite_text
from asc.store.log import events_in
from asc.store.services import Deployment, Service
from asc.store.store import make_directories
from policygen.errors import AscError, Warn
from policygen.host import landlock_abi
from policygen.landlock_abi import Abi
from policygen.metapolicy.document import Document
from policygen.metapolicy.equivalence import is_edited
from policygen.metapolicy.language import (
    MetaPolicy,
    parse_meta_policy,
    read_meta_policy,
    shipped_policy,
)
from policygen.syscalls.operations import NO_FAMILY, SOCKETS, Family

_WRITABLE = {
    "StateDirectory": "/var/lib",
    "RuntimeDirectory": "/run",
    "CacheDirectory": "/var/cache",
    "LogsDirectory": "/var/log",
    "ReadWritePaths": "/",
}
_READABLE = {"ConfigurationDirectory": "/etc"}


@dataclass(frozen=True)
class Choice:
    text: str
    file: Path | None = None  # The text comes unchanged from this file.
    changes: Family = NO_FAMILY  # Learning has seen the service make these changes to files.
    differences: Sequence[str] = ()  # If it has been converted to Landlock, these say how.
    has_bypasses: bool = False  # Learning has seen a call that the tracer's rules would refuse.

    def means(self, text: str) -> bool:
        """Whether `text` is the same policy, apart from comments and layout."""
        return text == self.text or bool(self.file and not is_edited(self.file, text))


def present_text(service: Service) -> str | None:
    """Returns the administrator's policy. If its file is gone, the one in force still counts."""
    if service.policy.exists():
        return Document(service.policy).content
    return service.current.meta_text if service.current and not service.current.learns else None


def parsed(service: Service, text: str) -> MetaPolicy:
    return parse_meta_policy(Document(service.policy, text))


def _directories(unit: Unit, bases: dict[str, str]) -> tuple[Path, ...]:
    words = ((base, word) for key, base in bases.items() for word in unit.words(key))
    return tuple(Path(base, word.lstrip("-+").partition(":")[0]) for base, word in words)


def _may_trace(unit: Unit, allows_ptrace: bool) -> bool:
    return allows_ptrace or not forbids_tracing(own_assignments(unit))


def _usage(service: Service, programs: tuple[Path, ...], allows_ptrace: bool) -> Usage:
    """Returns what is known about a service without a learning run."""
    unit = Unit(service.unit)
    packages = with_siblings(packages_of([*programs, Path(unit["FragmentPath"])]))
    return Usage(
        unit=unit.name,
        programs=programs,
        events=(),
        startup_events=0,
        writable=_directories(unit, _WRITABLE),
        readable=_directories(unit, _READABLE),
        package_files=tuple(files_of(packages)),
        may_trace=_may_trace(unit, allows_ptrace),
        opens_sessions=opens_sessions(programs),
        has_private_tmp=unit["PrivateTmp"] != "no",
        has_kernel=bool(back_end_of(service.store).daemon),
        landlock_abi=landlock_abi(),
    )


def _with_run(usage: Usage, service: Service, learning: Deployment, warn: Warn) -> Usage:
    return replace(
        usage,
        events=list(events_in(service.observations, warn)),
        startup_events=learning.startup_events,
        has_open_program=any(policy.allows_plugins for policy in policies_of(service, learning)),
    )


def _drafted(drafted: Draft, warn: Warn) -> Choice:
    for warning in drafted.warnings:
        warn(warning)
    return Choice(drafted.text, differences=drafted.differences)


def _from_file(service: Service, file: Path) -> Choice:
    there = read_meta_policy(file)
    assert there.document
    here = parsed(service, there.document.content)
    if (there.libraries.listed, there.checks) != (here.libraries.listed, here.checks):
        raise AscError(
            f"{file} names files by relative paths, which would change in {service.policy.parent}",
            "write absolute paths",
        )
    return Choice(there.document.content, file if file.is_file() else None)


def choose(
    service: Service, programs: tuple[Path, ...], file: Path | None, allows_ptrace: bool, warn: Warn
) -> Choice:
    """Returns the given policy, or else a learned one, the present one, or the default."""
    if file and (shipped := shipped_policy(file)):
        usage = _usage(service, programs, allows_ptrace)
        return _drafted(draft(usage, service.policy, None, shipped), warn)
    if file:
        return _from_file(service, file)
    present = present_text(service)
    if service.current and service.current.learns:
        usage = _with_run(_usage(service, programs, allows_ptrace), service, service.current, warn)
        learned = _drafted(draft(usage, service.policy, present), warn)
        return replace(learned, changes=usage.changes, has_bypasses=bool(usage.bypasses))
    if present is None:
        return Choice(default_text(service.unit))
    return Choice(present, service.policy if service.policy.exists() else None)


def _conversion(service: Service, choice: Choice, allows_ptrace: bool) -> Conversion:
    may_trace = not choice.has_bypasses and _may_trace(Unit(service.unit), allows_ptrace)
    terms = Terms(landlock_abi(), may_trace, may_share=True, changes=choice.changes)
    return to_landlock(Document(service.policy, choice.text), terms, comment=[])


def _obstacle_to_landlock(service: Service, text: str) -> str | None:
    if landlock_abi() < Abi.FILES:
        return "this kernel's Landlock is missing or too old"
    meta = parsed(service, text)
    if meta.restricted and meta.restricted_families in SOCKETS and landlock_abi() < Abi.UDP:
        return f"it has only address rules, which need Linux {Abi.UDP.release}"
    return why_not_landlock(meta)


def with_landlock(service: Service, choice: Choice, allows_ptrace: bool) -> Choice:
    """Returns the nearest policy that Landlock enforces."""
    if obstacle := _obstacle_to_landlock(service, choice.text):
        raise AscError(
            f"Landlock can't enforce the policy of {service.unit}, since {obstacle}",
            "leave out --landlock",
        )
    conversion = _conversion(service, choice, allows_ptrace)
    if conversion.document.content == choice.text:
        return choice
    differences = list(dict.fromkeys([*choice.differences, *conversion.differences]))
    return replace(choice, text=conversion.document.content, file=None, differences=differences)


def landlock_offer(service: Service, deployment: Deployment) -> list[str] | None:
    """Returns how `with_landlock` would change the policy in force, or None if it wouldn't."""
    text, changes = deployment.meta_text, Family(deployment.changes)
    if _obstacle_to_landlock(service, text):
        return None
    conversion = _conversion(service, Choice(text, changes=changes), deployment.may_add_ptrace)
    return None if conversion.document.content == text else conversion.differences


def _write(path: Path, text: str) -> Path | None:
    """Writes a policy, and returns the backup of a different one that it has replaced."""
    make_directories(path.parent)
    backup = None
    if path.exists():
        if path.read_bytes() == text.encode():
            return None
        replace_file(backup := numbered_name(path), path.read_bytes(), path.stat().st_mode & 0o666)
    rewrite_text(path, text)
    return backup


def save(service: Service, choice: Choice) -> Path | None:
    """Puts the chosen text into the policy's file, and returns the backup of the earlier one."""
    if choice.file and service.policy.exists() and choice.file.samefile(service.policy):
        return None
    return _write(service.policy, choice.text)


def keep_rejected(service: Service, choice: Choice) -> Path:
    """Returns a file in which the administrator can correct a policy that has failed its test."""
    if choice.file:
        return choice.file
    _write(rejected := service.policy.with_suffix(".yaml.rejected"), choice.text)
    return rejected
