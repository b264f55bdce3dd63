"""Explains what is special about an event from the kernel's audit log."""

from collections.abc import Iterator

from asc.store.audit.blockers import need_of
from asc.store.log import Event
from policygen.learning.observations import Observation, Scope
from policygen.metapolicy.editing import entry_text
from policygen.metapolicy.holes import rule_name
from policygen.metapolicy.landlock_sockets import wider_address
from policygen.metapolicy.patterns import ANY_NAMES, escape
from policygen.syscalls.operations import FILES, SOCKETS, Access, Family


def _child(event: Event) -> str | None:
    """Returns the refused process's file, unless that is the hardened program itself."""
    is_another = event["rule"] == "child" or event["object"] != event["program"]
    return str(event["object"]) if event["audit"] and is_another else None


def in_child(event: Event) -> str:
    return f" in its child {child}" if (child := _child(event)) else ""


def lines(event: Event) -> Iterator[str]:
    if child := _child(event):
        yield f"child:     {child}"
    yield f"record:    {event['audit']} in the kernel's audit log"


def _pattern(target: str, family: Family, access: Access) -> str | None:
    """Returns the narrowest pattern for the target that leaves the rule with Landlock."""
    if target.startswith("/proc/"):
        return f"/proc/{ANY_NAMES}"  # A rule for anything below it wouldn't last.
    if target.startswith(("/", "@")):
        below = f"/{ANY_NAMES}" if access & Access.SUBTREE else ""
        pattern = escape(target.removesuffix("/")) + below
        # Landlock takes no entry for an abstract socket, so that one goes to ascd or the tracer.
        return (family & SOCKETS and wider_address(pattern, family)) or pattern
    return f"*:{target.rpartition(':')[2]}" if family & SOCKETS else None


def observation_in(event: Event, restricted: Family) -> Observation | None:
    """Returns what Landlock has refused, if it has, and an entry could allow that."""
    family, access = need_of(event["finding"] or "")
    target = event["target"]
    if not (event["audit"] and family and target and (pattern := _pattern(target, family, access))):
        return None
    return Observation(Scope(*rule_name(family, restricted), caller=""), target, access, pattern)


def entries_to_allow(event: Event) -> Iterator[str]:
    if seen := observation_in(event, FILES):
        yield entry_text(seen.scope.call, seen.scope.families, seen.pattern, seen.access, None)
