"""Lists the protections that a hardened program has, and that an exported profile lacks."""

from collections.abc import Iterator

from asc.export.profile import Profile
from policygen.phrases import counted
from policygen.policy.summary import site_count
from policygen.syscalls.table import FAMILIES
from rewriter.hardened import Hardened


def losses(hardened: Hardened, profile: Profile) -> Iterator[str]:
    policy = hardened.policy
    yield f"sites: any code may make these calls, not only {counted(site_count(policy), 'site')}"
    yield "the seal: nothing checks the program or its libraries, so export again after an upgrade"
    yield "explanations: a refusal prints nothing, and is not in asc's log"
    if profile.allows_others:
        yield "the list of calls: the program can make any, so all but the denied ones are allowed"
    if policy.load_checks:
        yield "checks at load time: a plug-in that was not analysed loads, and may be killed later"
    if profile.for_start:
        yield f"the refusal of calls that the start needs: {', '.join(profile.for_start)}"
    if early := profile.for_constructors:
        yield f"the freedom of libraries' constructors, which may need: {', '.join(early)}"
    if profile.unnamed:
        yield f"calls that have no name, which now kill: {', '.join(map(str, profile.unnamed))}"
    if policy.rules.restricted or policy.rules.landlocked or policy.rules.notes:
        yield "all rules on paths, addresses, callers and states"
    if policy.protection:
        yield "the protection of variables"
    if policy.checks:
        yield "the meta-policy's checks"
    if policy.encryption:
        yield "encryption: the profile is for the original, which is plain"
    if hardened.audit:
        yield "audit mode: the profile is enforced"
    if policy.children:
        yield "`children`: it may execute any program, and it and they share all their calls"
    elif (policy.numbers() & FAMILIES["exec"]) - policy.denied.keys():
        yield "free children: a program that it executes inherits the profile, and may die of it"
