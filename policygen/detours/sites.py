"""Chooses the sites whose calls the runtime must see, and finds room for their detours."""

import signal
from collections.abc import Iterable, Iterator

from policygen.policy import Grant, Policy
from policygen.policy.detours import Detour, DetourKind
from policygen.program.conflicts import PR_SET_SECCOMP
from policygen.program.findings import GUARDED
from policygen.program.modules import Module
from policygen.syscalls.table import FAMILIES, NUMBERS

_NEW_TASKS = frozenset(NUMBERS[name] for name in ("clone", "clone3", "fork", "vfork"))


def _may_call(grant: Grant, name: str, first_argument: int) -> bool:
    return grant.number == NUMBERS[name] and all(
        first_argument in (value & 0xFFFFFFFF for value in constraint.values)
        for constraint in grant.constraints
        if constraint.argument == 0
    )


def may_fail(grant: Grant, policy: Policy) -> bool:
    """Whether the filter may fail the grant's call with errno, for `deny` or for ascd's rules."""
    refused = policy.denied.keys() | (GUARDED if policy.rules.is_guarded else set())
    is_refused = bool(refused) if grant.number is None else grant.number in refused
    return is_refused and not policy.kills_denied


def may_make_task(grant: Grant) -> bool:
    return grant.number is None or grant.number in _NEW_TASKS


def may_add_filter(grant: Grant) -> bool:
    return grant.number in (None, NUMBERS["seccomp"]) or _may_call(grant, "prctl", PR_SET_SECCOMP)


def may_need_exec_check(grant: Grant, policy: Policy) -> bool:
    """Whether the grant covers an exec that the runtime checks against `children`."""
    is_exec = grant.number is None or grant.number in FAMILIES["exec"]
    return is_exec and bool(policy.children and policy.children.names)


def _is_watched(grant: Grant, policy: Policy) -> bool:
    return (
        may_add_filter(grant)
        or _may_call(grant, "rt_sigaction", signal.SIGSYS)
        or may_fail(grant, policy)
        or may_need_exec_check(grant, policy)
        or (policy.has_zone and may_make_task(grant))
    )


def watched_sites(grants: Iterable[Grant], policy: Policy) -> set[int]:
    """Returns the sites that need a detour for the sake of their grants."""
    return {grant.site for grant in grants if _is_watched(grant, policy)}


def mapping_sites(loader: Module) -> set[int]:
    """Returns the loader's mmap sites. It uses them before admission too, so all of them count."""
    sites = (site for function in loader.facts.functions for site in function.sites)
    return {s.address for s in sites if s.numbers is None or NUMBERS["mmap"] in s.numbers}


def detours_at(module: Module, site: int, maps_libraries: bool) -> Iterator[Detour]:
    """Yields the detours that together see every call at a site, or none if there is no room."""
    kind = DetourKind.AT_LOADER_SITE if maps_libraries else DetourKind.AT_SITE
    for address, size, is_caller in module.instrumenter.approaches_to(site):
        yield Detour(address, site, size, DetourKind.AT_CALLER if is_caller else kind)
