"""Says which back ends can enforce a service's path rules, and why the others can't."""

from dataclasses import dataclass
from enum import Enum, auto

from asc.services.drafting.usage import Usage
from policygen.metapolicy.language import MetaPolicy
from policygen.syscalls.table import FAMILIES, name_of

_MOUNTS = frozenset(map(name_of, FAMILIES["mount"]))


class Paths(Enum):
    """The form of a policy's path and address rules."""

    NONE = auto()
    EXACT = auto()  # ascd enforces them if it can, and else the tracer.
    LANDLOCK = auto()


@dataclass(frozen=True)
class Choice:
    paths: Paths
    reason: str = ""  # This says why the rules are left out, or why only Landlock can serve.


def choose(usage: Usage, meta: MetaPolicy) -> Choice:
    if usage.opens_sessions:
        return Choice(Paths.NONE, "they would also bind the sessions that it opens for users")
    if meta.io_uring:
        return Choice(Paths.NONE, "io_uring would get round them")
    if usage.bypasses & _MOUNTS:
        return Choice(Paths.NONE, "it mounts file systems, which no back end allows beside them")
    if usage.bypasses:
        calls = " and ".join(sorted(call for call in usage.bypasses if call.isidentifier()))
        return Choice(Paths.LANDLOCK, f"it calls {calls}, which ascd and the tracer refuse")
    if not (usage.may_trace or usage.has_kernel):
        return Choice(Paths.LANDLOCK, "the unit forbids ptrace, and ascd is not running")
    return Choice(Paths.LANDLOCK if meta.landlock else Paths.EXACT)


def misfit(usage: Usage, meta: MetaPolicy) -> str | None:
    """Returns why a policy's rules don't suit the service, or None if they do."""
    choice = choose(usage, meta)
    if meta.restricted and choice.paths == Paths.NONE:
        return f"it can't have path or address rules, because {choice.reason}"
    if meta.restricted and choice.paths == Paths.LANDLOCK and not meta.landlock:
        return f"it needs --landlock, because {choice.reason}"
    return None
