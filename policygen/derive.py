"""Derives the policy that a hardened file will store, from a program and a recipe."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from policygen.analyse import Outcome, analyse
from policygen.children.entries import for_learning
from policygen.children.locate import Host
from policygen.children.planning import Plan
from policygen.detours.descendants import with_descendants
from policygen.detours.planning import with_detours, with_load_detours
from policygen.detours.redirects import with_redirects
from policygen.elf.file import ElfFile
from policygen.elf.search import using_library_path
from policygen.elf.staging import staged_places
from policygen.encryption.planning import with_encryption
from policygen.errors import AscError
from policygen.facts.cache import FactCache
from policygen.ghidra.engine import GhidraEngine, GhidraSettings
from policygen.ghidra.hints import ghidra_hints
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.libraries import Scope
from policygen.policy import Policy
from policygen.policy.encryption import Encryption
from policygen.policy.recipe import Recipe, surroundings
from policygen.policy.relaxations import with_relaxations
from policygen.policy.services import ServicePaths
from policygen.policy.summary import tracer_reasons
from policygen.program.entry_points import can_check_loads
from policygen.program.modules import Progress


def _numbers_when_stale(policy: Policy, meta: MetaPolicy, recipe: Recipe) -> bool:
    """Whether a stale program starts under a numbers-only policy, instead of being refused."""
    is_protected = bool(policy.protection and policy.protection.plan)
    if meta.numbers_when_stale and is_protected:
        raise AscError(
            "protected variables need the very libraries that were analysed",
            "take `on_stale: numbers-only` out of the meta-policy",
        )
    if meta.numbers_when_stale is None:
        return recipe.is_packaged and not is_protected
    return meta.numbers_when_stale


def _checks_upgrades(policy: Policy, outcome: Outcome, meta: MetaPolicy) -> bool:
    """Whether a start may leave a changed plug-in to the load checks, instead of being refused.

    The search counts plug-ins that the program never uses, and their upgrades must not stop it.
    """
    has_searched = meta.libraries.scope != Scope.LISTED and outcome.loading.unknown_libraries
    has_own_fallback = policy.numbers_when_stale or meta.numbers_when_stale is not None
    # Hooks and callers lie at addresses in the analysed versions.
    needs_same_code = policy.rules.has_callers or (policy.protection and policy.protection.plan)
    is_checked = policy.load_checks and can_check_loads(outcome.image)
    return bool(has_searched and is_checked and not has_own_fallback and not needs_same_code)


def _lost_libraries(outcome: Outcome, recipe: Recipe) -> Iterator[str]:
    """Yields a warning for each library from `--library` that the analysis could not load."""
    loaded = {os.path.realpath(module.path) for module in outcome.image.modules}
    for library in recipe.libraries:
        places = (library, *staged_places(Path(library)))
        if loaded.isdisjoint(os.path.realpath(str(place)) for place in places):
            cause = "is no longer a library" if os.path.exists(library) else "is gone"
            yield f"{library} {cause}, so it is left out; `asc seal --drop` forgets it"


def analyse_with_ghidra(
    elf: ElfFile,
    meta: MetaPolicy,
    engine: GhidraEngine,
    progress: Progress = lambda _: None,
    service: ServicePaths | None = None,
) -> Outcome:
    """Repeats the analysis until Ghidra has nothing to add about the places that it leaves open."""
    while True:
        outcome = analyse(elf, meta, engine, progress, engine.names, service)
        if not engine.adds_to(outcome.findings):
            return outcome


def derive(
    elf: ElfFile,
    meta: MetaPolicy,
    recipe: Recipe,
    store: Path,
    facts: Path,
    ghidra: GhidraSettings | None,
    progress: Progress = lambda _: None,
    encryption: Encryption | None = None,
    service: ServicePaths | None = None,
    host: Host | None = None,
) -> tuple[Outcome, list[str]]:
    """Returns the outcome, and the warnings that concern only this run and are not stored.

    `facts` is the cache's directory. Only the limit on resident pages is read from `encryption`.
    `service` is given for a service copy. Without `host`, no program under `children` is read, and
    the policy gets no bound.
    """
    cache = FactCache(facts, secret=elf if encryption else None)
    meta = recipe.with_additions(meta)
    # Landlock can neither explain a refusal nor let it pass.
    meta = replace(meta, landlock=None) if recipe.audit else meta
    plan = None
    if meta.children and host and not recipe.learns:
        plan = Plan(elf, meta, recipe, host, facts, progress)
    meta = plan.meta if plan else for_learning(meta) if recipe.learns else meta
    with using_library_path(recipe.library_path):
        if ghidra:
            with GhidraEngine(facts, ghidra) as engine:
                outcome = analyse_with_ghidra(elf, meta, engine, progress, service)
            warnings = engine.warnings
        else:
            outcome, warnings = analyse(elf, meta, cache, progress, service=service), []
    cache.prune()
    # --ghidra can't go with encryption.
    hints = () if ghidra or encryption else ghidra_hints(outcome.findings)
    stored = (*outcome.policy.warnings, *hints, *_lost_libraries(outcome, recipe))
    policy = replace(outcome.policy, warnings=stored)
    if plan:
        policy = plan.apply(policy, outcome)
    if encryption:
        policy = with_encryption(policy, outcome.image, outcome.loading, encryption.resident_pages)
    if service:
        policy = with_redirects(policy, outcome.image)
    policy = with_load_detours(policy, outcome.image)
    if not recipe.audit:
        policy = with_descendants(with_detours(policy, outcome.findings), store)
    if tracer_reasons(policy, recipe.audit):
        policy = replace(policy, warnings=(*policy.warnings, *outcome.findings.tracer_warnings()))
    policy = replace(
        policy,
        recipe=recipe,
        surroundings=surroundings(meta),
        numbers_when_stale=_numbers_when_stale(outcome.policy, meta, recipe),
    )
    policy = replace(policy, checks_upgrades=_checks_upgrades(policy, outcome, meta))
    policy = with_relaxations(policy, meta, recipe.audit)
    if policy.numbers_when_stale and policy.rules.has_callers:
        warnings.append(
            "while it is stale no caller can be found, so rules that name one will allow nothing"
        )
    return replace(outcome, policy=policy), warnings
