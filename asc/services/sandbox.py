"""Works out what a policy's back end needs that the unit's own sandbox forbids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from asc.services.enforcement import Enforcement
from asc.services.unit_files import Assignments, calls_in, forbidden, quoted, since_reset
from asc.store.store import Store
from policygen.policy import Policy

_TRACER_CALLS = (
    *("ptrace", "seccomp", "capset", "process_vm_readv", "process_vm_writev"),
    *("pidfd_open", "pidfd_getfd", "memfd_create"),
)
_LANDLOCK_CALLS = ("landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self")
_KEY_CALLS = ("pkey_alloc", "pkey_mprotect", "pkey_free")
# With these, the tracer can still follow a process that has changed its user.
_TRACER_CAPABILITIES = ("CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_KILL")
_CHANGES_OF_USER = {"setuid", "setreuid", "setresuid"}


@dataclass(frozen=True)
class Opening:
    """A line of the drop-in that lifts a part of the unit's sandbox."""

    key: str
    values: Sequence[str]
    reason: str

    @property
    def allows_tracing(self) -> bool:
        return not {"ptrace", "CAP_SYS_PTRACE"}.isdisjoint(self.values)

    def __str__(self) -> str:
        return f"{self.key}={' '.join(self.values)}"


def _lacking_capabilities(own: Assignments) -> list[str]:
    is_dynamic = "".join(own["DynamicUser"][-1:]).lower() in ("1", "yes", "true", "on")
    if is_dynamic or "".join(own["User"][-1:]) not in ("", "root", "0"):
        return []
    # Here an empty assignment forbids everything, and a lone `~` allows everything.
    meanings = {"": ["", "none"], "~": [""]}
    values = [v for value in own["CapabilityBoundingSet"] for v in meanings.get(value, [value])]
    return forbidden(values, _TRACER_CAPABILITIES, lambda word: {word.upper()})


def _for_tracer(own: Assignments, can_change_user: bool) -> Iterator[Opening]:
    calls = forbidden(own["SystemCallFilter"], _TRACER_CALLS, calls_in)
    yield Opening("SystemCallFilter", calls, "The tracer makes these calls.")
    yield Opening(
        "CapabilityBoundingSet",
        _lacking_capabilities(own) if can_change_user else (),
        "The tracer follows processes that change their user.",
    )
    families = forbidden(own["RestrictAddressFamilies"], ["AF_UNIX"])
    yield Opening("RestrictAddressFamilies", families, "The tracer sends refusals to the journal.")


def _openings(
    own: Assignments, policies: Sequence[Policy], means: Enforcement, store: Store, root: Path
) -> Iterator[Opening]:
    is_traced, has_worker = means.tracer_reasons, any(policy.protection for policy in policies)
    if is_traced:
        calls = [call for policy in policies for call in policy.allowed_calls()]
        yield from _for_tracer(own, not _CHANGES_OF_USER.isdisjoint(calls))
    elif means.has_kernel:
        families = forbidden(own["RestrictAddressFamilies"], ["AF_UNIX"])
        yield Opening("RestrictAddressFamilies", families, "Each start asks ascd.")
    if any(policy.rules.asks_for_landlock for policy in policies):
        calls = forbidden(own["SystemCallFilter"], _LANDLOCK_CALLS, calls_in)
        yield Opening("SystemCallFilter", calls, "Landlock enforces the rules.")
    if has_worker:
        calls = forbidden(own["SystemCallFilter"], ("seccomp", *_KEY_CALLS), calls_in)
        yield Opening("SystemCallFilter", calls, "Protected variables need these calls.")
    if since_reset(own["NoExecPaths"]):
        directory = store.path if is_traced or has_worker else root
        yield Opening("ExecPaths", [quoted(directory)], "asc's files must be executable.")
    hidden = (word for value in since_reset(own["TemporaryFileSystem"]) for word in value.split())
    if any(store.path.is_relative_to(word.partition(":")[0]) for word in hidden):
        yield Opening("BindReadOnlyPaths", [quoted(store.path)], "Each start reads the store.")


def openings(
    own: Assignments, policies: Sequence[Policy], means: Enforcement, store: Store, root: Path
) -> list[Opening]:
    """Returns what must be added to a unit with these settings. `root` holds its copies."""
    return [each for each in _openings(own, policies, means, store, root) if each.values]


def forbids_tracing(own: Assignments) -> bool:
    return any(opening.allows_tracing for opening in _for_tracer(own, can_change_user=True))


def forbids_unix_sockets(own: Assignments) -> bool:
    return bool(forbidden(own["RestrictAddressFamilies"], ["AF_UNIX"]))
