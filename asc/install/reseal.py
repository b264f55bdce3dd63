"""Makes a later seal: a new policy table for a hardened file, which itself stays unchanged."""

from dataclasses import dataclass, replace
from pathlib import Path

from asc.install.check_trial import try_checks
from asc.install.service_copies import link_origin_libraries, service_paths
from asc.install.templates import write_template
from asc.install.unsealed import for_any_host
from asc.store.children import host_of, why_children_are_outdated
from asc.store.condition import check_intact
from asc.store.file_metadata import refuse_privileged
from asc.store.ownership import require_root_owned
from asc.store.programs import original_of
from asc.store.store import Store
from policygen.analyse import Outcome
from policygen.derive import derive
from policygen.elf.digest import content_digest
from policygen.elf.extents import without
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.ghidra.engine import GhidraSettings
from policygen.ghidra.locate import locate
from policygen.metapolicy.language import MetaPolicy
from policygen.policy import ObjectPolicy, Policy, Role
from policygen.policy.recipe import Recipe, surroundings
from rewriter.hardened import Hardened
from rewriter.keys import Keys
from rewriter.table.build import Mode, build_table
from rewriter.table.checks import helpers_for
from rewriter.table.seal import header_of, sealed

_INSTALL_AGAIN = "run `asc undo` on it, and then asc-install"


@dataclass(frozen=True)
class NewSeal:
    table: bytes
    objects: tuple[ObjectPolicy, ...]
    warnings: tuple[str, ...]


def _adapt_landlock(
    meta: MetaPolicy, hardened: Hardened, recipe: Recipe, warnings: list[str]
) -> MetaPolicy:
    """Keeps Landlock for a file from an older asc only if that file has the same rules.

    Its runtime applies the rules that it finds in its own file, and knows only those for files.
    """
    if hardened.runtime_has_full_landlock:
        return meta
    if meta.own_signals:
        raise AscError(
            f"an older asc wrote {hardened.elf.path}, so it can't have `signals: own`",
            _INSTALL_AGAIN,
        )
    own = hardened.own_recipe
    if header_of(hardened.own_table).landlocked:
        if (recipe.meta_text, recipe.audit) == (own.meta_text, own.audit):
            return replace(meta, full_landlock=False)
        warnings.append(
            f"the Landlock rules in its file still apply; to end them, {_INSTALL_AGAIN}"
        )
    elif meta.landlock and not recipe.audit:
        warnings.append(
            f"an older asc wrote its file, so this seal has `paths: exact`; for Landlock, "
            f"{_INSTALL_AGAIN}"
        )
    return replace(meta, landlock=None)


def _adapt_to_runtime(policy: Policy, hardened: Hardened) -> Policy:
    """Fits the policy to the file's runtime, or fails if the file's code would need changes."""
    if policy.protection and policy.protection.plan:
        raise AscError(
            f"protected variables need changes to the code of {hardened.elf.path}", _INSTALL_AGAIN
        )
    if not hardened.runtime_has_load_checks:
        policy = replace(policy, load_checks=None)
    if policy.rules.moves and not header_of(hardened.own_table).move_count:
        # This runtime closes ascd's socket with a call that a state rule would count as a move.
        obstacle = "its state rules came after its file was written"
        return replace(policy, kernel_obstacles=(*policy.kernel_obstacles, obstacle))
    return policy


def _adapt_detours(outcome: Outcome, hardened: Hardened) -> Policy:
    """Keeps the tracer for a file that can't start in the way that its new policy would allow."""
    policy = outcome.policy
    rules = policy.rules
    has_rules = rules.inspected or rules.moves or (rules.sources and policy.has_zone)
    is_too_old = (
        not hardened.runtime_has_detours
        or (policy.children and not hardened.runtime_bounds_children)
        or (has_rules and not hardened.runtime_has_detours_beside_rules)
    )
    if policy.has_detours and is_too_old:
        cause = "an older asc wrote its file"
    elif policy.has_zone and not hardened.starts_in_runtime:
        cause = "its file was written without an address zone"
    else:
        return policy
    policy = policy.without_detours(f"{cause}, so install it again to do without the tracer")
    return replace(policy, warnings=(*policy.warnings, *outcome.findings.tracer_warnings()))


def _adapt_encryption(policy: Policy, hardened: Hardened) -> Policy:
    """Keeps the file's encryption, or fails if encrypted bytes are now needed before admission."""
    wanted, done = policy.encryption, hardened.policy.encryption
    if wanted and done:
        needed, clear = (
            [range(*e) for e in (*own.clear_code, *own.clear_data)] for own in (wanted, done)
        )
        if missing := without(needed, clear):
            raise AscError(
                f"this host's libraries may use {hardened.elf.path}+{missing[0].start:#x} before "
                f"admission, and that is encrypted",
                _INSTALL_AGAIN,
            )
    return replace(policy, encryption=done)


def _reseal_unchanged(hardened: Hardened, recipe: Recipe, keys: Keys) -> NewSeal:
    """Signs the file's own table again. Protected variables rule out a new analysis."""
    libraries = [o for o in hardened.policy.objects[1:] if o.role != Role.VDSO and o.path.exists()]
    if (
        recipe != hardened.own_recipe
        or hardened.policy.surroundings != surroundings(recipe.meta())
        or why_children_are_outdated(hardened.policy, hardened.store)
        or any(content_digest(read_elf(item.path)) != item.digest for item in libraries)
    ):
        raise AscError(
            f"{hardened.elf.path} has protected variables, which bind its code to the libraries "
            f"and the meta-policy of its install",
            _INSTALL_AGAIN,
        )
    return NewSeal(sealed(hardened.own_table, keys), hardened.policy.objects, ())


def _ghidra(recipe: Recipe, store: Store) -> GhidraSettings | None:
    return GhidraSettings(locate(store.ghidra)) if recipe.ghidra else None


def new_seal(
    hardened: Hardened, recipe: Recipe, store: Store, keys: Keys, is_unattended: bool
) -> NewSeal:
    """Analyses the program with this host's current libraries, and returns a sealed table."""
    path, digest = hardened.elf.path, check_intact(hardened)
    refuse_privileged(path)
    if header_of(hardened.own_table).recording:
        return _reseal_unchanged(hardened, recipe, keys)

    warnings: list[str] = []
    meta = _adapt_landlock(recipe.meta(), hardened, recipe, warnings)
    meta = replace(meta, libraries=replace(meta.libraries, may_be_gone=is_unattended))
    if search := hardened.policy.plugin_search:
        meta = replace(meta, libraries=replace(meta.libraries, directories=search.directories))
    scope = meta.libraries.scope
    if not hardened.runtime_has_load_checks:
        # The file stays as open as it was, since a plug-in that nobody has found would kill it.
        meta = for_any_host(meta)
    store.add_helpers(helpers_for(meta.checks))
    if not is_unattended:
        try_checks(meta.checks)
    original = ElfFile(hardened.elf_in_place.path, original_of(hardened))

    def check_file(file: Path) -> None:
        """The analysis calls this before it parses each file."""
        if is_unattended:
            require_root_owned(file, path)

    ghidra, encryption = _ghidra(recipe, store), hardened.policy.encryption
    service = service_paths(recipe, store)
    outcome, notes = derive(
        original,
        meta,
        recipe,
        store.path,
        store.facts,
        ghidra,
        check_file,
        encryption,
        service,
        host_of(path),
    )
    if (holes := outcome.compilation.holes) and meta.document:
        if not is_unattended:
            raise write_template(path, Path(path.name), meta.document, holes)
        raise AscError(
            f"{path} now has required values that the analysis can't derive",
            "run `asc seal` on it, which writes a template",
        )

    if meta.libraries.scope != scope and outcome.loading.exposes_everything:
        warnings.append(
            f"an older asc wrote its file, so this seal has `libraries: any`; to close it, "
            f"{_INSTALL_AGAIN}"
        )
    policy = _adapt_to_runtime(_adapt_detours(outcome, hardened), hardened)
    # A later look at the surroundings knows only the recipe, and not how it was adapted.
    policy = replace(_adapt_encryption(policy, hardened), surroundings=surroundings(recipe.meta()))
    link_origin_libraries(policy)
    table = build_table(policy, Mode.of(recipe), digest, keys, key_box=hardened.key_box)
    return NewSeal(table, policy.objects, (*policy.warnings, *notes, *warnings))
