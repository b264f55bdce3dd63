"""Summarises a newly hardened program for `asc-install`."""

import shlex
from collections.abc import Iterator
from typing import Any

from asc.explain import encryption, plugins, protection
from policygen.policy import Policy, Role
from policygen.policy.summary import describe_enforcement, enforcement, site_count


def describe(policy: Policy) -> dict[str, Any]:
    return {
        "syscalls": policy.allowed_calls(),
        "site_count": site_count(policy),
        **describe_enforcement(policy, policy.recipe.audit),
        **plugins.describe(policy),
        "protection": policy.protection and protection.describe(policy.protection),
        "encryption": policy.encryption and encryption.describe(policy.encryption),
        "warnings": list(policy.warnings),
    }


def _openness(output: str, report: dict[str, Any], policy: Policy) -> str:
    """Says why a program is open, and what would close it."""
    if not (policy.allows_plugins or policy.open_cause):
        remedy = "`asc show --why` leads to that site, and `deny` in a meta-policy takes calls away"
    elif all(item.role != Role.STARTUP for item in policy.objects):
        remedy = "to close it, list its plug-ins under `libraries` in a meta-policy"
    else:
        # A command without a slash would be searched for on the PATH.
        command = shlex.quote(output if "/" in output else f"./{output}")
        remedy = f"to close it, run it as `asc learn --close -- {command} ARGUMENT...`"
    return f"it is open, since {report['open']}; {remedy}"


def lines(output: str, policy: Policy) -> Iterator[str]:
    report = describe(policy)
    calls = f"{output}: {len(report['syscalls'])} system calls"
    if report["site_count"]:
        how = enforcement(policy, policy.recipe.audit)
        openness = f"; {_openness(output, report, policy)}" if report["open"] else ""
        yield f"{calls} from {report['site_count']} sites, {how}{openness}"
    elif report["other_libraries"] == "open":
        yield f"{calls}, to be sealed on its host, where asc looks for its plug-ins"
    else:
        yield f"{calls}, to be sealed on its host"
    if report["protection"]:
        yield f"{output}: {protection.headline(report['protection'])}"
    if report["encryption"]:
        yield f"{output}: {encryption.headline(report['encryption'])}"
