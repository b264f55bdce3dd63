"""Hardens the new version of a program, unattended, with the settings of the previous version."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from asc.install.parallel import in_parallel
from asc.install.placement import Placement, place
from asc.install.sealing import Report, failure_of
from asc.install.service_copies import link_origin_libraries, service_paths
from asc.store.children import host_of
from asc.store.file_metadata import refuse_privileged
from asc.store.installation import Installation
from asc.store.ownership import require_root_owned, untrusted_component
from asc.store.programs import original_of, read_hardened
from asc.store.registry import Record
from asc.store.store import Store
from asc.store.verifier import run_verifier
from policygen.derive import derive
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.ghidra.engine import DEFAULT_TIME_LIMIT, GhidraSettings
from policygen.ghidra.locate import locate
from rewriter.harden import harden
from rewriter.hardened import is_hardened, own_table
from rewriter.keys import Keys, file_hash
from rewriter.recorder.calls import with_recorder_calls
from rewriter.table.build import Mode
from rewriter.table.checks import helpers_for
from rewriter.table.seal import table_name

_BY_HAND = "if you trust it, harden it again with asc-install"


@dataclass(frozen=True)
class _Result:
    placement: Placement
    warnings: tuple[str, ...]


def _trusted_original(target: Path, installation: Installation) -> ElfFile:
    source = installation.original or target
    for path in (source, target):
        if part := untrusted_component(path, is_original=path == source):
            raise AscError(f"another user could alter {part}", _BY_HAND)
        refuse_privileged(path)
    if not is_hardened(elf := read_elf(source)):
        return elf
    if not installation.original:
        raise AscError("it was replaced meanwhile", "run this again")
    hardened = read_hardened(source, later_seal=False)
    if hardened.policy.encryption and not installation.encryption:
        raise AscError(f"{source} is encrypted, and the copy is not", "copy that file instead")
    return ElfFile(source, original_of(hardened))


def _build(record: Record, store: Store, keys: Keys) -> _Result:
    installation, target = record.installation, record.path
    assert installation
    elf = _trusted_original(target, installation)
    replaced_hash = file_hash(target.read_bytes() if installation.original else elf.data)
    recipe = installation.recipe.overridden(record.overrides)
    meta = recipe.meta()
    meta = replace(meta, libraries=replace(meta.libraries, may_be_gone=True))
    store.add_helpers(helpers_for(meta.checks))

    def check_library(library: Path) -> None:
        try:
            require_root_owned(library, target)
        except AscError as error:
            raise AscError(error.cause, _BY_HAND) from error

    time_limit = installation.ghidra_timeout or DEFAULT_TIME_LIMIT
    ghidra = GhidraSettings(locate(store.ghidra), time_limit) if recipe.ghidra else None
    service = service_paths(recipe, store)
    outcome, notes = derive(
        elf,
        meta,
        recipe,
        store.path,
        store.facts,
        ghidra,
        check_library,
        installation.encryption,
        service,
        host_of(target),
    )
    if outcome.compilation.holes:
        raise AscError(
            "the new version has required values that the analysis can't derive",
            f"run asc-install with `--meta {recipe.meta_path}`, which writes a template",
        )
    policy = with_recorder_calls(outcome.policy, elf)
    link_origin_libraries(policy)
    content = harden(elf, policy, Mode.of(recipe), store.path, keys, keys.identity.public_key)
    new_record = replace(
        record,
        table=table_name(own_table(ElfFile(target, content))),
        calls=tuple(policy.allowed_calls()),
        installation=replace(installation, original_hash=file_hash(elf.data).hex()),
    )
    placement = Placement(new_record, content, elf.path, replaced_hash)
    return _Result(placement, (*policy.warnings, *notes))


def _work(store: Store, keys: Keys, record: Record) -> _Result | AscError:
    try:
        return _build(record, store, keys)
    except Exception as error:
        return failure_of(record.path, error)


def _restart_warnings(path: Path) -> Iterator[str]:
    """Names the processes that still run the old file.

    A package's scripts restart its service before any hook can harden the new version.
    """
    status, pids = path.stat(), []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(f"/proc/{pid}/exe"), status):
                pids.append(pid)
    if pids:
        yield f"the file that it replaces is still running (pid {', '.join(pids)}); restart that"


def _publish(earlier: Record, result: _Result, store: Store) -> Report:
    path, original = earlier.path, result.placement.original
    # An unhardened file needs no backup, since `asc undo` restores it. A backup would also be
    # unencrypted. A service copy is only ever made from its package's file.
    needs_backup = original != path and not result.placement.is_service_copy
    previous = store.keep_previous(path.name, path) if needs_backup else None
    running = list(_restart_warnings(path))
    warnings = place(result.placement, store)
    run_verifier("check", path)
    return Report(
        path,
        after=read_hardened(path).policy,
        warnings=(*result.warnings, *warnings, *running),
        earlier_calls=earlier.calls,
        original=original,
        previous=previous,
    )


def reharden(records: Sequence[Record], store: Store, keys: Keys) -> Iterator[Report]:
    """Hardens each program again. Each record must have an `installation`.

    The caller must hold the store's lock.
    """
    results = in_parallel(partial(_work, store, keys), records)
    for record, result in zip(records, results, strict=True):
        try:
            if isinstance(result, AscError):
                raise result
            yield _publish(record, result, store)
        except (AscError, OSError) as error:
            failure = failure_of(record.path, error)
            cause = f"{record.path} was not hardened again: {failure.cause}"
            yield Report(record.path, error=AscError(cause, failure.remedy))
