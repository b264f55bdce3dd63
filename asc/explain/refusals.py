"""Predicts which calls are refused even at their own sites. It mirrors the checks in the C code."""

from policygen.policy.summary import tracer_reasons
from policygen.syscalls.operations import BYPASSES, NO_FAMILY, OPERATIONS, Family
from policygen.syscalls.table import NUMBERS
from rewriter.hardened import Hardened

# The tracer refuses these calls. Landlock instead checks the files that they open.
_OTHER_CALLS_THAT_OPEN = (NUMBERS["open_by_handle_at"], NUMBERS["fanotify_init"])


def refusal(hardened: Hardened, number: int) -> str | None:
    """Returns why enforcement refuses this call from every site, or None if it doesn't."""
    policy = hardened.policy
    if number in policy.denied:
        outcome = "kills the program" if policy.kills_denied else "fails with EACCES"
        return f"{policy.denied[number]} denies it, so it {outcome}"
    if number in policy.unavailable_calls():
        return "it would get round the filter, so it fails with ENOSYS"
    if number in BYPASSES and policy.rules.is_guarded:
        return "it would get round the rules on paths and addresses"
    closed = policy.rules.closed & ~policy.rules.landlocked
    if number in OPERATIONS and OPERATIONS[number].family in closed:
        return "Landlock can't check it, so it fails with EACCES"
    is_always_traced = all(tracer_reasons(policy, False, beside) for beside in (False, True))
    if number == NUMBERS["clone3"] and is_always_traced:
        return "under a tracer it fails with ENOSYS, and libc falls back to clone"
    return None


def ruled_family(hardened: Hardened, number: int) -> Family:
    """Returns the call's family if path or address rules restrict it, and otherwise NO_FAMILY."""
    rules = hardened.policy.rules
    ruled = Family(sum(rules.restricted)) | rules.landlocked
    if number in _OTHER_CALLS_THAT_OPEN:
        return rules.landlocked & Family.OPEN
    return OPERATIONS[number].family & ruled if number in OPERATIONS else NO_FAMILY
