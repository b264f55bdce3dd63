"""Makes, refreshes and removes the hardened copies of a service's programs."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from asc.install.parallel import in_parallel
from asc.install.refresh import refresh
from asc.install.sealing import Report, failure_of
from asc.store.atomic_files import replace_file
from asc.store.drift import changed_original
from asc.store.programs import read_hardened
from asc.store.registry import Registry
from asc.store.services import Deployment, Service
from asc.store.stamps import STAMPS_NAME, stamp
from asc.store.store import Store, make_directories
from policygen.errors import AscError
from policygen.policy import Policy, Role
from policygen.policy.recipe import Recipe

_LOADER_CACHE = Path("/etc/ld.so.cache")
_MERGED_DIRECTORIES = ("bin", "sbin", "lib", "lib64")
_MAX_REFRESHES = 8


def policies_of(service: Service, deployment: Deployment) -> list[Policy]:
    return [read_hardened(copy).policy for copy in service.copies(deployment).values()]


def _add_other_spellings(root: Path, program: Path) -> None:
    """Lets an exec find the copy under the file's real name, and under /sbin for /usr/sbin."""
    links = {Path("/", name): Path("/", name).resolve() for name in _MERGED_DIRECTORIES}
    for name, target in (links | {program.resolve(): program}).items():
        if name != target and not os.path.lexists(link := Path(f"{root}{name}")):
            make_directories(link.parent)
            link.symlink_to(f"{root}{target}")


def _make_copy(
    service: Service, deployment: Deployment, program: Path
) -> tuple[str, ...] | AscError:
    # The analysis is slow to import, and most starts of a service have nothing to analyse.
    from asc.install.program import Settings, install
    from asc.install.templates import TemplateWrittenError

    root, copy = service.root_of(deployment), service.copies(deployment)[program]
    try:
        recipe = Recipe(deployment.meta_path, deployment.meta_text)
        meta = replace(recipe, full_landlock=deployment.full_landlock).own_meta()
        settings = Settings(meta, service.store, service_root=root, learns=deployment.learns)
        make_directories(copy.parent)
        return install(program, copy, settings, lambda _: None).warnings
    except TemplateWrittenError:
        return AscError(
            f"{deployment.meta_path} requires values that the analysis can't find in {program}",
            "add an `allow` entry for each required call, or run `asc service learn`",
        )
    except Exception as error:
        return failure_of(program, error)


def make_copies(service: Service, deployment: Deployment) -> dict[Path, tuple[str, ...]]:
    """Hardens each program that has no copy yet, and returns the warnings for each."""
    copies, warnings = service.copies(deployment), {}
    programs = [program for program, copy in copies.items() if not copy.exists()]
    results = list(in_parallel(partial(_make_copy, service, deployment), programs))
    for program, result in zip(programs, results, strict=True):
        if isinstance(result, AscError):
            raise result
        warnings[program] = result
    for program in copies:
        _add_other_spellings(service.root_of(deployment), program)
    return warnings


def _stamps(service: Service, deployment: Deployment) -> bytes:
    programs = list(service.copies(deployment))
    if deployment.is_mounted:
        # The unit can't see a file below a mount, but it sees that the directory has changed.
        programs = [path.parent for program in programs for path in (program, program.resolve())]
    policies = policies_of(service, deployment)
    objects = (item for policy in policies for item in policy.objects)
    libraries = {item.path for item in objects if item.role not in (Role.PROGRAM, Role.VDSO)}
    for policy in policies:
        libraries.update(map(Path, policy.children.files() if policy.children else ()))
    return stamp(sorted(set(programs)), sorted({_LOADER_CACHE, *libraries}))


def has_changed_since(programs: Iterable[Path], file: Path) -> bool:
    time = file.stat().st_mtime_ns
    return any(
        not program.exists() or max(program.stat().st_ctime_ns, program.lstat().st_ctime_ns) >= time
        for program in programs
    )


def _is_unchanged(service: Service, deployment: Deployment) -> bool:
    file = service.root_of(deployment) / STAMPS_NAME
    return (
        file.exists()
        and not has_changed_since(service.copies(deployment), file)
        and file.read_bytes() == _stamps(service, deployment)
    )


def refresh_copies(service: Service, deployment: Deployment) -> Iterator[Report]:
    """Brings the copies up to date, and yields a report for each that needed work."""
    if _is_unchanged(service, deployment):
        return
    copies = list(service.copies(deployment).values())
    # An upgrade may still be replacing files. The stamps are therefore taken before a refresh, and
    # count only if that refresh finds nothing to do.
    for _ in range(_MAX_REFRESHES):
        content = _stamps(service, deployment)
        reports = list(refresh(service.store, copies, (), forgets=False))
        if error := next((r.error for r in reports if r.error and r.path in copies), None):
            raise error
        if not (done := [report for report in reports if report.after]):
            replace_file(service.root_of(deployment) / STAMPS_NAME, content, 0o644)
            return
        # The administrator saw the policy's warnings when the service was hardened.
        yield from (replace(report, warnings=()) for report in done)
    raise AscError(f"the files of {service.unit} keep changing", "try again after the upgrade")


def outdated_programs(service: Service, deployment: Deployment) -> list[Path]:
    """Returns the programs whose copies are missing, or were made from another version."""
    registry = Registry(service.store)
    return [
        program
        for program, copy in service.copies(deployment).items()
        if not (copy.exists() and (record := registry.record_of(copy))) or changed_original(record)
    ]


def _forget_copies(store: Store, directory: Path, kept: set[Path]) -> None:
    with store.lock():
        registry = Registry(store)
        for path, record in registry.records().items():
            if path.is_relative_to(directory) and path not in kept:
                registry.forget(path)
                path.unlink(missing_ok=True)
                (store.seals / record.table).unlink(missing_ok=True)


def remove_unused_copies(service: Service) -> None:
    """Deletes the copies of all but the current deployment. The drop-in must not name them."""
    kept = set(service.copies(service.current).values()) if service.current else set()
    _forget_copies(service.store, service.directory, kept)
    if not service.current:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(service.directory)
        return
    for root in service.directory.glob("[0-9]*"):
        if root != service.root_of(service.current):
            shutil.rmtree(root)
