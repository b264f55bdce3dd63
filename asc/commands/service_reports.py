"""Prints the results of `asc service learn` and `asc service harden`."""

import shlex
from collections.abc import Iterator
from typing import Any

from asc.services.enforcement import Enforcement
from asc.services.hardening import Outcome
from asc.store.service_copies import harden_command
from asc.store.services import drop_in_path
from policygen.phrases import counted, printable
from policygen.policy import Policy
from policygen.policy.summary import why_open


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    service = outcome.service
    return {
        "unit": service.unit,
        "changed": outcome.is_changed,
        "policy": str(service.policy),
        "programs": [
            {
                "file": file,
                "syscalls": sorted(policy.allowed_calls()),
                "open": why_open(policy) or None,
            }
            for file, policy in outcome.policies.items()
        ],
        "back_end": outcome.enforcement.back_end,
        "tracer": outcome.enforcement.tracer_reasons,
        "differences": list(outcome.differences),
        "landlock_offer": outcome.offer,
        "drop_in": str(drop_in_path(service.unit)),
        "additions": list(map(str, outcome.openings)),
    }


def _program_lines(policies: dict[str, Policy]) -> Iterator[str]:
    (main, policy), *helpers = policies.items()
    cause = f"; it is open, since {why_open(policy)}" if why_open(policy) else ""
    yield f"  {main}: {counted(len(policy.allowed_calls()), 'system call')}{cause}"
    if helpers:
        most = max(len(policy.allowed_calls()) for _, policy in helpers)
        subject = helpers[0][0] if len(helpers) == 1 else f"{len(helpers)} helper programs"
        yield f"  {subject}: at most {counted(most, 'system call')}"


def _drop_in_lines(outcome: Outcome) -> Iterator[str]:
    path = drop_in_path(outcome.service.unit)
    if not outcome.openings:
        yield f"  {path} leaves the unit's sandbox as it is"
        return
    yield f"  {path} adds:"
    yield from (f"    {opening}  # {opening.reason}" for opening in outcome.openings)


def _enforcers(means: Enforcement) -> str:
    parts = {
        "Landlock": means.has_landlock,
        "the kernel verifier": means.has_kernel,
        f"a tracer ({'; '.join(means.tracer_reasons)})": means.tracer_reasons,
    }
    if not (used := [name for name, is_used in parts.items() if is_used]):
        return "the filter alone"
    return " and ".join(used) + ("" if means.tracer_reasons else ", with no tracer")


def _landlock_lines(outcome: Outcome) -> Iterator[str]:
    if outcome.differences:
        yield "  under Landlock:"
        yield from (f"    {printable(difference)}" for difference in outcome.differences)
    if outcome.offer is not None:
        command = f"{harden_command(outcome.service.unit)} --landlock"
        yield f"  `{command}` would be faster, with these differences:"
        yield from (f"    {printable(difference)}" for difference in outcome.offer)


def outcome_lines(outcome: Outcome) -> Iterator[str]:
    service, means = outcome.service, outcome.enforcement
    if service.current and service.current.learns:
        since = "now" if outcome.is_changed else "still"
        yield f"{service.unit}: {since} learning, and not confined"
        yield from _drop_in_lines(outcome)
        yield f"Use the service as usual, and then run `{harden_command(service.unit)}`."
        return
    state = "hardened" if outcome.is_changed else "already hardened"
    yield f"{service.unit}: {state} with {service.policy}, by {_enforcers(means)}"
    if outcome.is_changed:
        yield from _program_lines(outcome.policies)
        yield from _drop_in_lines(outcome)
    yield from (f"  ascd doesn't take its rules: {cause}" for cause in means.kernel_obstacles)
    yield from _landlock_lines(outcome)
    if not outcome.is_running:
        yield f"  it is not running; `systemctl start {shlex.quote(service.unit)}` starts it"
    if outcome.backup:
        yield f"  the earlier policy is {outcome.backup}"
