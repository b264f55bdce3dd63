"""What stops a call that a site would allow, as check.c and watch.c in the C core do."""

from policygen.policy.summary import tracer_reasons
from policygen.syscalls.operations import BYPASSES, NO_FAMILY, OPERATIONS, Family
from policygen.syscalls.table import FAMILIES, NUMBERS
from rewriter.hardened import Hardened

# Landlock sees truncate only from Linux 6.2 on, and the others never.
_PAST_LANDLOCK = Family.TRUNCATE | Family.CHMOD | Family.CHOWN | Family.UTIMES | Family.XATTR
# The tracer refuses these, and Landlock sees the files that they open.
_OTHER_OPENERS = (NUMBERS["open_by_handle_at"], NUMBERS["fanotify_init"])


def refusal(hardened: Hardened, number: int) -> str | None:
    """Why the call never runs when the policy is enforced, wherever it comes from."""
    policy = hardened.policy
    if number in policy.denied:
        outcome = "kills the program" if policy.kills_denied else "fails with EACCES"
        return f"{policy.denied[number]} denies it, so it {outcome}"
    if number in FAMILIES["io_uring"]:
        return "it would get round the filter, so it fails with ENOSYS"
    if number in BYPASSES and policy.rules.inspected:
        return "it would get round the rules on paths and addresses"
    is_always_traced = all(tracer_reasons(policy, False, beside) for beside in (False, True))
    if number == NUMBERS["clone3"] and is_always_traced:
        return "under a tracer it fails with ENOSYS, and libc falls back to clone"
    return None


def ruled_family(hardened: Hardened, number: int) -> Family:
    """The call's family, if it may use only the paths or addresses that a rule gives it."""
    rules = hardened.policy.rules
    ruled = Family(sum(rules.restricted)) | rules.landlocked & ~_PAST_LANDLOCK
    if number in _OTHER_OPENERS:
        return rules.landlocked & Family.OPEN
    return OPERATIONS[number].family & ruled if number in OPERATIONS else NO_FAMILY
