"""Applies `site_checks: critical` and `io_uring: allow`, which both loosen a policy."""

from collections.abc import Iterator
from dataclasses import replace

from policygen.metapolicy.language import MetaPolicy
from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.summary import site_count, tracer_reasons_under_ascd
from policygen.syscalls.operations import OPERATIONS
from policygen.syscalls.sensitive import SENSITIVE
from policygen.syscalls.table import name_of, with_trait

_FREQUENT = with_trait("frequent")


def _is_protected(policy: Policy) -> bool:
    return bool(policy.protection and policy.protection.variables)


def _with_free_arguments(policy: Policy) -> Iterator[int]:
    for item in policy.objects:
        for grant in item.grants:
            if grant.constraints:
                continue
            if grant.number is not None:
                yield grant.number
            else:
                # A site's grant for one number takes precedence over its grant for any.
                yield from _FREQUENT - {g.number for g in item.grants if g.site == grant.site}


def calls_by_number(policy: Policy, audit: bool) -> list[str]:
    """Names the calls that need no site. This mirrors `asc_is_allowed_by_number` in the C code."""
    is_traced = tracer_reasons_under_ascd(policy, audit)
    if is_traced or not (policy.frequent_by_number and site_count(policy)):
        return []
    numbers = _FREQUENT.intersection(_with_free_arguments(policy)) - policy.denied.keys()
    if policy.rules.is_guarded:
        numbers -= OPERATIONS.keys()
    if children := policy.children:
        numbers = frozenset(
            n for n in numbers if children.allows(n) and not children.constraints(n)
        )
    if _is_protected(policy):
        numbers -= SENSITIVE
    return sorted(map(name_of, numbers))


def with_relaxations(policy: Policy, meta: MetaPolicy, audit: bool) -> Policy:
    # A program's own source can mark variables too, so the meta-policy's reader can't tell this.
    if meta.io_uring and _is_protected(policy):
        raise meta.io_uring.error(
            "a ring's output would not wait for the check of protected variables,",
            "take this line out, or protect no variables",
        )
    warnings = []
    # ascd takes the states out of the table before it builds the filter, so that filter couldn't
    # leave out the calls that they watch.
    watched = _FREQUENT & policy.rules.tracked
    if meta.frequent_by_number and watched:
        calls = listing(map(name_of, watched))
        warnings.append(f"`site_checks: critical` has no effect, since `states` watches {calls}")
    elif meta.frequent_by_number and (reasons := tracer_reasons_under_ascd(policy, audit)):
        warnings.append(f"`site_checks: critical` has no effect under a tracer ({reasons[0]})")
    if meta.io_uring:
        warnings.append(
            "`io_uring: allow` gets round the filter: whoever controls the program can use a ring "
            "to open, change and remove files, and to use the network"
        )
    return replace(
        policy,
        frequent_by_number=meta.frequent_by_number and not watched,
        allows_io_uring=bool(meta.io_uring),
        warnings=(*policy.warnings, *warnings),
    )
