"""Writes the drop-in that makes a unit run its hardened copies."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from asc.services.copies import policies_of
from asc.services.enforcement import Enforcement, enforcement_of
from asc.services.sandbox import Opening, openings
from asc.services.start_command import start_commands
from asc.services.systemd import Unit, reload_unit_files
from asc.services.unit_files import Assignments, own_assignments, quoted
from asc.store.atomic_files import replace_file, sync_directory
from asc.store.service_copies import harden_command
from asc.store.services import DROP_IN_NAME, Deployment, Service, drop_in_path
from asc.store.store import make_directories
from policygen.errors import AscError

_HEAD = """\
# `asc service` has written this file, and overwrites it. `asc service undo` removes it.
[Unit]
# Each start first brings the hardened copies up to date.
Requires=asc-prepare@{unit}
Wants=asc-audit.socket asc-journal.socket asc-refresh.socket
After=asc-prepare@{unit} asc-audit.socket asc-journal.socket asc-refresh.socket ascd.service

[Service]"""


def _mounts(copies: Mapping[Path, Path]) -> Iterator[str]:
    yield "# Only this unit sees the hardened copies in place of the packaged files."
    for program, copy in copies.items():
        yield f"BindReadOnlyPaths={quoted(copy)}:{quoted(program)}"


def _start_lines(unit: str, own: Assignments, copies: Mapping[Path, Path]) -> Iterator[str]:
    by_file = {program.resolve(): copy for program, copy in copies.items()}
    commands = start_commands(own)
    if len(commands) != 1 or not (copy := by_file.get(commands[0].program.resolve())):
        raise AscError(
            f"{unit} must share the host's mounts, and its ExecStart= doesn't name its program",
            "name the program there, or harden it with `asc-install --in-place`",
        )
    yield "# The service shares the host's mounts, so the unit names the hardened copy."
    yield "ExecStart="
    yield f"ExecStart={commands[0].running(copy)}"


def _ptrace_error(unit: str, means: Enforcement) -> AscError:
    cause = f"{unit} forbids ptrace, and this policy needs the tracer"
    allowing = "--allow-ptrace to let the unit use ptrace"
    if not means.is_traced_for_rules_alone:
        return AscError(
            f"{cause} ({'; '.join(means.tracer_reasons)})",
            f"change that, or run `{harden_command(unit)}` with {allowing}",
        )
    return AscError(
        f"{cause}, since ascd doesn't take its rules ({'; '.join(means.kernel_obstacles)})",
        f"run `{harden_command(unit)}` with --landlock for the nearest policy that Landlock "
        f"enforces, or with {allowing}",
    )


def _needed_openings(service: Service, deployment: Deployment, own: Assignments) -> list[Opening]:
    policies = policies_of(service, deployment)
    means = enforcement_of(policies, service.store)
    needed = openings(own, policies, means, service.store, service.root_of(deployment))
    may_trace = deployment.may_add_ptrace or deployment.learns
    if not may_trace and any(opening.allows_tracing for opening in needed):
        raise _ptrace_error(service.unit, means)
    if deployment.pid_file and means.tracer_reasons and not any(own["PIDFile"][-1:]):
        reason = "systemd can't tell the main process from the tracer without this."
        needed.append(Opening("PIDFile", [deployment.pid_file.replace("%", "%%")], reason))
    return needed


def drop_in_for(service: Service, deployment: Deployment) -> tuple[str, list[Opening]]:
    """Returns the drop-in's text, and what it adds to the unit for the policy's back end."""
    own, copies = own_assignments(Unit(service.unit)), service.copies(deployment)
    lines = (
        [*_mounts(copies)] if deployment.is_mounted else [*_start_lines(service.unit, own, copies)]
    )
    needed = _needed_openings(service, deployment, own)
    for opening in needed:
        lines += (f"# {opening.reason}", str(opening))
    return "\n".join((_HEAD.format(unit=service.unit), *lines, "")), needed


def remove_drop_in(unit: str) -> None:
    path = drop_in_path(unit)
    path.unlink(missing_ok=True)
    with contextlib.suppress(OSError):
        path.parent.rmdir()
    # A copy may be deleted next, so the drop-in must not come back after a power failure.
    sync_directory(path.parent if path.parent.exists() else path.parents[1])
    reload_unit_files()


def _is_in_force(unit: Unit, root: Path) -> bool:
    return any(
        f"{root}/" in value for value in unit.properties("ExecStart", "BindReadOnlyPaths").values()
    )


def update_drop_in(service: Service) -> bool:
    """Makes systemd run the service's deployment, if it has one. Returns whether that is new."""
    unit, path = Unit(service.unit), drop_in_path(service.unit)
    if not service.deployment:
        remove_drop_in(service.unit)
        return True
    if unit["NeedDaemonReload"] == "yes":
        reload_unit_files()
    content = drop_in_for(service, service.deployment)[0].encode(errors="surrogateescape")
    root = service.root_of(service.deployment)
    if path.exists() and path.read_bytes() == content and _is_in_force(unit, root):
        return False
    make_directories(path.parent)
    replace_file(path, content, 0o644)
    sync_directory(path.parent)
    reload_unit_files()
    if not _is_in_force(unit, root):
        raise AscError(
            f"a later drop-in of {service.unit} overrides {path}",
            f"give it a name that sorts before {DROP_IN_NAME}",
        )
    return True
