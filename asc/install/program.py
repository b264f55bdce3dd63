"""Hardens one program: checks the input, derives its policy, and writes the hardened file."""

import fcntl
import os
import shlex
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from nacl.public import PublicKey

from asc.install.additions import NO_ADDITIONS, Additions
from asc.install.check_trial import try_checks
from asc.install.placement import Placement, place
from asc.install.service_copies import link_origin_libraries, service_paths
from asc.install.templates import write_template
from asc.install.unsealed import (
    for_any_host,
    numbers_only,
    packaged_recipe,
    require_unprotected,
    without_rules,
)
from asc.store.children import host_of
from asc.store.file_metadata import refuse_privileged, write_like
from asc.store.installation import Installation
from asc.store.programs import read_hardened
from asc.store.records import installation_of, known_installation
from asc.store.registry import Record, Registry
from asc.store.replaceable import check_replaceable
from asc.store.rotation import prepare_store
from asc.store.store import CLOCK_TICK, Store
from asc.store.verifier import run_verifier
from policygen.analyse import Outcome
from policygen.derive import derive
from policygen.elf.file import ElfFile, read_elf
from policygen.elf.search import absolute_library_path
from policygen.elf.staging import staged_file
from policygen.errors import AscError
from policygen.ghidra.engine import GhidraSettings
from policygen.metapolicy.language import MetaPolicy
from policygen.policy import Policy
from policygen.policy.encryption import Encryption
from policygen.policy.recipe import Recipe, meta_fields
from policygen.program.modules import Progress
from rewriter.elf.append import Extension
from rewriter.harden import harden
from rewriter.hardened import is_hardened, own_table
from rewriter.keys import file_hash
from rewriter.preamble import store_named_by
from rewriter.recorder.calls import with_recorder_calls
from rewriter.table.build import Mode
from rewriter.table.checks import helpers_for
from rewriter.table.seal import table_name

_SYSTEM_DIRECTORIES = ("usr", "bin", "sbin", "lib", "lib64")


@dataclass(frozen=True)
class Settings:
    meta: MetaPolicy
    store: Store
    audit: bool = False
    ghidra: GhidraSettings | None = None
    encryption: Encryption | None = None
    recipient: PublicKey | None = None  # The key of the host that will decrypt an unsealed file.
    additions: Additions = NO_ADDITIONS
    # With this, the output is a service copy. It lies below this directory, at its packaged path.
    service_root: Path | None = None
    learns: bool = False  # It audits in silence, for `asc service learn`.


def _read_program(path: Path, output: Path | None) -> ElfFile:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened already", "name the original, or `asc undo` it first")
    refuse_privileged(path)
    if output:
        _check_output(path, output)
    return elf


def _check_output(source: Path, output: Path) -> None:
    if output.exists() and output.samefile(source):
        raise AscError(f"{output} is the input itself", "use --in-place to replace it")
    check_replaceable(output, "hardened program", store_named_by, "-o")
    if not output.parent.is_dir():
        raise AscError(f"there is no directory {output.parent}", "create it first")


def _placement_warnings(elf: ElfFile, policy: Policy, output: Path) -> Iterator[str]:
    origin = elf.path.resolve().parent
    is_elsewhere = output.absolute().parent.resolve() != origin
    if policy.uses_origin and is_elsewhere and not policy.recipe.service_root:
        yield f"it finds libraries through $ORIGIN, so it may only start once it is put in {origin}"
    if output.resolve() == Path(sys.executable).resolve():
        yield "asc itself runs on it, so `asc undo` won't start once it is stale; keep a copy"
    yield from _layout_warnings(elf)


def _layout_warnings(elf: ElfFile) -> Iterator[str]:
    if Extension(elf).moved_headers_size:
        yield (
            "it had no spare program header, so the table was moved: the result needs Linux 5.18, "
            "won't survive `strip`, and has no build id in core dumps"
        )


def _recipe(settings: Settings, is_packaged: bool) -> Recipe:
    return Recipe(
        **meta_fields(settings.meta),
        audit=settings.audit or settings.learns,
        ghidra=bool(settings.ghidra),
        library_path=absolute_library_path(),
        is_packaged=is_packaged,
        libraries=tuple(sorted(set(settings.additions.libraries))),
        symbols=tuple(sorted(set(settings.additions.symbols))),
        learns=settings.learns,
    )


def _service_recipe(recipe: Recipe, root: Path, target: Path, store: Store) -> Recipe:
    """The runtime trusts the root because it lies in the store."""
    for path, directory in ((root, store.path), (target, root)):
        if directory not in path.parents or ".." in path.parts:
            raise AscError(f"{path} is not below {directory}", "put the service copy there")
    return replace(recipe, service_root=str(root), service_program=f"/{target.relative_to(root)}")


def _refuse_hardened_original(source: Path) -> None:
    if store_named_by(source):
        raise AscError(
            f"{source} is hardened in place, and a service runs copies of the packaged file",
            f"run `asc undo {shlex.quote(str(source))}` first",
        )


def _is_distribution_file(path: Path) -> bool:
    return path.parts[1] in _SYSTEM_DIRECTORIES and not path.is_relative_to("/usr/local")


def _complete_policy(outcome: Outcome, elf: ElfFile, target: Path, meta: MetaPolicy) -> Policy:
    """Returns the policy. If it has holes, writes a template and raises TemplateWrittenError."""
    if outcome.compilation.holes and meta.document:
        raise write_template(elf.path, target, meta.document, outcome.compilation.holes)
    return outcome.policy


def _with_earlier_settings(settings: Settings, earlier: Record) -> tuple[Settings, list[str]]:
    """Carries over the settings of a hardened file that an upgrade replaced."""
    installation = known_installation(earlier, settings.store)
    recipe = (installation.recipe if installation else Recipe()).overridden(earlier.overrides)
    kept = []
    if recipe.meta_text and not settings.meta.document:
        settings = replace(settings, meta=recipe.own_meta())
        kept.append(f"its meta-policy {recipe.meta_path}")
    if lacking := settings.additions.lacking(recipe):
        settings = replace(settings, additions=settings.additions | lacking)
        kept.append(f"`{lacking.options()}`")
    if installation and installation.encryption and not settings.encryption:
        if settings.ghidra:
            raise AscError(
                f"{earlier.path} was encrypted, which --ghidra can't go with",
                "leave that out, or run `asc forget` on it first",
            )
        settings = replace(settings, encryption=installation.encryption)
        kept.append("its encryption")
    advice = "to drop that, run `asc undo` and install it again"
    return settings, [f"it keeps {what} from before it was replaced; {advice}" for what in kept]


def _dropped_settings(settings: Settings, earlier: Record) -> Iterator[str]:
    """Yields a warning for each protection that the replaced copy had, and the new one lacks."""
    if installation := earlier.installation:
        recipe = installation.recipe.overridden(earlier.overrides)
        if recipe.meta_text and not settings.meta.document:
            yield f"the file that it replaces had the meta-policy {recipe.meta_path}, unlike it"
        if lacking := settings.additions.lacking(recipe):
            yield f"the file that it replaces had `{lacking.options()}`, unlike it"
        if installation.encryption and not settings.encryption:
            yield "the file that it replaces was encrypted, and it is not"


def _back_up_if_irreplaceable(output: Path, store: Store) -> Iterator[str]:
    """Backs up a hardened output file, if it holds the only copy of its original."""
    if not store_named_by(output):
        return
    try:
        original = installation_of(read_hardened(output, later_seal=False)).original
    except AscError:
        original = None
    if not (original and os.path.isfile(original) and not original.samefile(output)):
        yield f"the file that it replaces is kept as {store.keep_previous(output.name, output)}"


def install(source: Path, output: Path | None, settings: Settings, progress: Progress) -> Policy:
    """Hardens `source` for this host. With no `output`, it replaces the file itself."""
    if settings.service_root:
        _refuse_hardened_original(source)
    elf = _read_program(source, output)
    target, store = output or source.resolve(), settings.store
    prepare_store(store)
    path, warnings = target.parent.resolve() / target.name, list[str]()
    if (earlier := Registry(store).record_of(path)) and not output:
        settings, warnings = _with_earlier_settings(settings, earlier)
    elif earlier and path.exists() and not settings.service_root:
        warnings += _dropped_settings(settings, earlier)

    meta, encryption, ghidra = settings.meta, settings.encryption, settings.ghidra
    try_checks(meta.checks)
    recipe = _recipe(settings, is_packaged=not output and _is_distribution_file(target))
    if settings.service_root:
        recipe = _service_recipe(recipe, settings.service_root, target, store)
    service = service_paths(recipe, store)
    outcome, notes = derive(
        elf,
        meta,
        recipe,
        store.path,
        store.facts,
        ghidra,
        progress,
        encryption,
        service,
        host_of(path),
    )
    policy = with_recorder_calls(_complete_policy(outcome, elf, target, meta), elf)
    warnings += (*notes, *_placement_warnings(elf, policy, target), *settings.additions.warnings())
    original_hash = file_hash(elf.data)
    installation = Installation(
        recipe,
        source.absolute() if output else None,
        original_hash.hex(),
        encryption.resident_pages if encryption else None,
        ghidra.time_limit if ghidra else None,
    )

    with store.locked(fcntl.LOCK_SH) as keys:
        store.add_helpers(helpers_for(meta.checks))
        content = harden(elf, policy, Mode.of(recipe), store.path, keys, keys.identity.public_key)
        name = table_name(own_table(ElfFile(target, content)))
        record = Record(path, name, calls=tuple(policy.allowed_calls()), installation=installation)
        if output:
            # The output is checked again, because the analysis can take minutes.
            _check_output(source, output)
        if output and not settings.service_root:
            warnings += _back_up_if_irreplaceable(output, store)
        link_origin_libraries(policy)
        placement = Placement(record, content, source, None if output else original_hash)
        warnings += place(placement, store)
    # This caches every digest in the store, so that the program starts quickly even for users who
    # can't write there.
    time.sleep(CLOCK_TICK)
    run_verifier("check", target)
    return replace(policy, warnings=(*policy.warnings, *warnings))


def install_unsealed(
    source: Path, output: Path | None, settings: Settings, facts: Path, progress: Progress
) -> Policy:
    """Hardens `source` for a package. `settings.store` is named in the file, but not touched."""
    source = staged_file(source)
    elf = _read_program(source, output)
    target, meta = output or source.resolve(), settings.meta
    encryption = settings.encryption
    # An encrypted program can't be decrypted before it is sealed, so it can't start as
    # numbers-only.
    recipe = packaged_recipe(_recipe(settings, is_packaged=not encryption))
    has_rules = any((meta.restricted, meta.machines, meta.checks, meta.children, meta.own_signals))
    # Rules are tried with this host's plug-ins, since every export would leave holes in them.
    first = replace(meta if has_rules else for_any_host(meta), landlock=None)
    # The children may be missing here, or differ from those on the host that seals the file.
    first = replace(first, children=meta.children and replace(meta.children, paths={}))
    whole = derive(
        elf,
        first,
        recipe,
        settings.store.path,
        facts,
        None,
        progress,
        encryption,
        host=host_of(target),
    )[0]
    policy = _complete_policy(whole, elf, target, meta)
    warnings = [*policy.warnings, *_layout_warnings(elf)]
    if (reduced := without_rules(for_any_host(meta), recipe)).denied or has_rules:
        require_unprotected(policy)
        policy = derive(
            elf, reduced, recipe, settings.store.path, facts, None, progress, encryption
        )[0].policy
    if policy.numbers_when_stale and has_rules:
        warnings.append(
            "its rules and checks apply from its first seal on; `on_stale: refuse` would keep it "
            "from starting before"
        )
    # The file is laid out for the zone that its first seal will have.
    policy = replace(numbers_only(policy, recipe), has_zone=whole.policy.has_zone)
    content = harden(elf, policy, Mode.of(recipe), settings.store.path, None, settings.recipient)
    warnings += write_like(source, target, content, not output)
    return replace(policy, warnings=tuple(warnings))
