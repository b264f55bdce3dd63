"""Descriptions of a policy that several commands share."""

from policygen.phrases import listing
from policygen.policy import Policy
from policygen.policy.rules import RuleNote


def site_count(policy: Policy) -> int:
    """Counts the sites. An unsealed policy has one object, and only numbers without sites."""
    if len(policy.objects) == 1:
        return 0
    return sum(len({grant.site for grant in item.grants}) for item in policy.objects)


def tracer_reasons(policy: Policy, audit: bool, beside_kernel: bool = False) -> list[str]:
    """Returns why the program runs under the tracer, and then why detours can't replace that."""
    reasons = policy.rules.left_for_tracer(beside_kernel)
    if policy.has_detours and not audit:
        return reasons
    others = list(policy.tracer_reasons_beside_kernel)
    if late := policy.late_libraries_with_sites():
        names = ", ".join(library.path.name for library in late)
        others.append(f"it can load {names} later, with sites of their own")
    if others:
        reasons = list(dict.fromkeys([*reasons, *others, *policy.detour_obstacles]))
    return ["audit mode", *reasons] if audit else reasons


def runs_in_zone(policy: Policy) -> bool:
    """An unsealed file is only prepared for its zone, which comes with its first seal."""
    return policy.has_zone and policy.has_detours


def why_open(policy: Policy) -> str:
    """Returns why the policy allows every call that is not denied, as a clause, or else ""."""
    if policy.allows_plugins or policy.open_cause:
        return policy.open_cause or "it can load libraries that were not analysed"
    files = {o.path.name for o in policy.objects if any(g.number is None for g in o.grants)}
    return f"a call's number comes from data in {listing(files, shown=3)}" if files else ""


def kernel_obstacles(policy: Policy, audit: bool) -> list[str]:
    return ["audit mode is the tracer's"] if audit else list(policy.kernel_obstacles)


def on_stale(policy: Policy) -> str:
    return "numbers-only" if policy.numbers_when_stale else "refuse"


def tracer_reasons_under_ascd(policy: Policy, audit: bool) -> list[str]:
    """Returns the reasons for a tracer that remain on a host with ascd."""
    return tracer_reasons(policy, audit, beside_kernel=not kernel_obstacles(policy, audit))


def describe_enforcement(policy: Policy, audit: bool) -> dict[str, list[str] | bool]:
    return {
        "tracer": tracer_reasons(policy, audit),
        "tracer_under_ascd": tracer_reasons_under_ascd(policy, audit),
        "landlock": policy.rules.uses_landlock() and not audit,
        "zone": runs_in_zone(policy),
    }


def enforcement(policy: Policy, audit: bool) -> str:
    """Says who enforces the policy on this host, and what changes while ascd runs."""
    has_landlock = policy.rules.uses_landlock() and not audit
    zone = ", in an address zone" if runs_in_zone(policy) else ""
    if not (reasons := tracer_reasons(policy, audit)):
        return f"by the filter {'and Landlock' if has_landlock else 'alone'}{zone}"
    traced = f"with {'Landlock and ' * has_landlock}a tracer ({'; '.join(reasons)})"
    if tracer_reasons_under_ascd(policy, audit):
        return traced
    return f"{traced}, or with none while ascd runs{zone}"


def describe_rule(note: RuleNote) -> str:
    access, caller = note.access and f"({note.access})", note.caller and f"from {note.caller}"
    return " ".join(filter(None, (note.call, note.target, access, caller)))
