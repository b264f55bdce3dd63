"""Relates an event to the service that `asc service` has hardened, if it comes from one."""

import shlex
from pathlib import Path

from asc.store.locations import SYSTEM_STORE
from asc.store.log import Event, is_unconfirmed
from asc.store.service_copies import harden_command
from asc.store.services import Service, known_units, read_service
from asc.store.store import Store
from policygen.errors import AscError

_SUGGESTED = ("path", "address", "load", "lookup", "unlisted")
_OUTDATED = ("stale", "changed", "unsealed")
_SUSPECT = ("site", "number", "argument")


def _unit_of(event: Event, store: Store) -> str | None:
    """An event in a log has no unit, but may name the unit's policy or one of its copies."""
    if event["unit"] or is_unconfirmed(event):
        return str(event["unit"] or "") or None
    for unit in known_units(store):
        service = Service(store, unit)
        is_copy = str(event["program"]).startswith(f"{service.directory}/")
        if is_copy or (event["source"] or "").startswith(f"{service.policy}:"):
            return unit
    return None


def service_of(event: Event) -> Service | None:
    store = Store(SYSTEM_STORE)
    try:
        service = read_service(store, unit) if (unit := _unit_of(event, store)) else None
    except (AscError, OSError):
        return None
    return service if service and service.deployment else None


def hardened_file(event: Event) -> Path:
    """A service's copy runs under the name of the packaged file, over which it is mounted."""
    program = Path(str(event["program"]))
    if (service := service_of(event)) and service.deployment:
        return service.copies(service.deployment).get(program, program)
    return program


def next_step(service: Service, event: Event) -> str:
    """The usual steps would change the packaged file, or leave the service's copies as they are."""
    rule, policy = event["rule"], service.policy
    harden = harden_command(service.unit)
    if rule in _SUGGESTED:
        learn = shlex.join(("asc", "learn", "--meta", str(policy), "--from-log"))
        return (
            f"to allow it, run `{learn}`, uncomment its suggestion in that file, and run `{harden}`"
        )
    if rule in _OUTDATED:
        restart = shlex.join(("systemctl", "restart", service.unit))
        return f"run `{restart}`, which brings the service's copies up to date"
    if rule in _SUSPECT:
        return "if the service did nothing wrong, report this event as a fault in asc's analysis"
    advice = str(event["next"]).removesuffix(" and install again").removesuffix(",")
    return f"{advice}; after a change to {policy}, run `{harden}`"
