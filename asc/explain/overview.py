"""Describes a hardened file's whole policy, as JSON and as text, for `asc show`."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asc.explain import checks, children, encryption, plugins, protection
from asc.explain.verdicts import CAVEAT, Finding, assess
from policygen.policy import Grant, ObjectPolicy
from policygen.policy.relaxations import calls_by_number
from policygen.policy.rules import RuleNote
from policygen.policy.summary import (
    describe_enforcement,
    describe_rule,
    enforcement,
    kernel_obstacles,
    on_stale,
    site_count,
    tracer_reasons,
)
from policygen.syscalls.symbolic import spell_all
from policygen.syscalls.table import SYSCALL_SIZE, name_of
from rewriter.hardened import Hardened

_COSTS = {
    "filter": "tens of nanoseconds for each call",
    "landlock": "about a microsecond for each call that takes a path; refusals are silent",
    "tracer": "tens of microseconds for each call that a rule names, allowed or not",
}
_SEALS = {
    "file": "in the file",
    "store": "in the store, in the place of the file's own",
    "none": "none yet, so it has its calls' numbers but no sites",
}


def _rules(hardened: Hardened) -> list[RuleNote]:
    policy = hardened.policy
    enforcer = "tracer" if tracer_reasons(policy, hardened.audit) else "filter"
    denied: dict[str, list[str]] = {}
    for number, source in policy.denied.items():
        denied.setdefault(source, []).append(name_of(number))
    denials = (
        RuleNote("deny", " ".join(sorted(calls)), "", "", "", source, enforcer)
        for source, calls in denied.items()
    )
    return [*denials, *policy.rules.notes]


def _site(item: ObjectPolicy, grant: Grant, hardened: Hardened) -> dict[str, Any]:
    return {
        "object": str(item.path),
        "address": hex(grant.site - SYSCALL_SIZE) if grant.site else None,
        "function": grant.function or None,
        "call": "*" if grant.number is None else name_of(grant.number),
        "number": grant.number,
        "arguments": {str(c.argument): [hex(v) for v in c.values] for c in grant.constraints},
        "symbolic": spell_all(grant.number, grant.constraints),
        "denied": grant.number in hardened.policy.denied,
    }


def _detours(item: ObjectPolicy) -> Iterator[dict[str, Any]]:
    for detour in item.footprint.detours if item.footprint else ():
        yield {
            "object": str(item.path),
            "address": hex(detour.address),
            "size": detour.size,
            "site": hex(detour.site - SYSCALL_SIZE),
            "kind": detour.kind.name.lower(),
        }


def _ability(finding: Finding) -> dict[str, Any]:
    ability = finding.ability
    return {
        "name": ability.name,
        "group": finding.group,
        "title": ability.title,
        "verdict": finding.verdict,
        "calls": finding.calls,
        "detail": finding.detail,
    }


def describe(hardened: Hardened) -> dict[str, Any]:
    policy = hardened.policy
    return {
        "file": str(hardened.elf.path),
        "format": hardened.preamble.version,
        "mode": "audit" if hardened.audit else "enforce",
        "store": str(hardened.store),
        "seal": hardened.seal_place,
        "on_stale": on_stale(policy),
        "syscalls": policy.allowed_calls(),
        "by_number": calls_by_number(policy, hardened.audit),
        "io_uring": "allow" if policy.allows_io_uring else "refuse",
        "abilities": [_ability(finding) for finding in assess(hardened)],
        "denied": sorted(map(name_of, policy.denied)),
        "on_violation": "kill" if policy.kills_denied else "errno",
        **describe_enforcement(policy, hardened.audit),
        "detours": [detour for item in policy.objects for detour in _detours(item)],
        "kernel_obstacles": kernel_obstacles(policy, hardened.audit),
        **plugins.describe(policy),
        "objects": [
            {"path": str(item.path), "role": item.role.name.lower(), "digest": item.digest.hex()}
            for item in policy.objects
        ],
        "sites": [_site(item, grant, hardened) for item in policy.objects for grant in item.grants],
        "rules": [{**asdict(r), "cost": _COSTS.get(r.enforced_by)} for r in _rules(hardened)],
        "children": children.describe(policy),
        "protection": policy.protection and protection.describe(policy.protection),
        "checks": policy.checks and checks.describe(policy.checks),
        "encryption": policy.encryption and encryption.describe(policy.encryption),
        "warnings": list(policy.warnings),
    }


def _paragraph(title: str, words: list[str]) -> list[str]:
    lines = textwrap.wrap(" ".join(words), 96, initial_indent="  ", subsequent_indent="  ")
    return [f"{title} ({len(words)}):", *lines] if words else []


def rule_lines(hardened: Hardened, shows_base: bool) -> Iterator[str]:
    rules = _rules(hardened)
    for enforcer in dict.fromkeys(rule.enforced_by for rule in rules):
        own = [rule for rule in rules if rule.enforced_by == enforcer]
        yield f"rules enforced by {enforcer}, at {_COSTS.get(enforcer)}:"
        listed = [rule for rule in own if shows_base or rule.kind != "base"]
        for rule in listed:
            text = textwrap.shorten(rule.call, 60) if rule.kind == "deny" else describe_rule(rule)
            yield f"  {enforcer:8} {rule.kind:8} {text}  [{Path(rule.source).name}]"
        if hidden := len(own) - len(listed):
            yield f"  {enforcer:8} {'base':8} {hidden} more for libc, which --rules lists"


def _ability_lines(abilities: list[dict[str, Any]]) -> Iterator[str]:
    yield "what it can do:"
    for ability in abilities:
        start = f"  {ability['verdict']:9}{ability['title']:29}"
        yield from textwrap.wrap(
            start + ability["detail"],
            100,
            subsequent_indent=" " * len(start),
            break_long_words=False,
            break_on_hyphens=False,
        )
    yield f"  {CAVEAT}"


def overview_lines(hardened: Hardened, report: dict[str, Any]) -> Iterator[str]:
    how = enforcement(hardened.policy, hardened.audit)
    yield f"{report['file']}: {site_count(hardened.policy)} sites, {how}"
    if report["open"]:
        yield f"open: {report['open']}"
    yield f"mode: {report['mode']}"
    yield f"store: {report['store']}"
    yield f"seal: {_SEALS[report['seal']]}"
    yield f"on stale: {report['on_stale']}"
    yield from _ability_lines(report["abilities"])
    yield from _paragraph("system calls allowed", report["syscalls"])
    yield from _paragraph("allowed by number alone, unless it has a tracer", report["by_number"])
    yield from _paragraph(f"denied with {report['on_violation']}", report["denied"])
    if report["children"]:
        yield from children.lines(report["children"])
        yield from _paragraph("allowed to children", children.call_words(report["children"]))
    yield from rule_lines(hardened, shows_base=False)
    yield from (f"ascd leaves it to the tracer: {cause}" for cause in report["kernel_obstacles"])
    if any(r["enforced_by"] == "tracer" and r["kind"] != "deny" for r in report["rules"]):
        yield "`asc status FILE` says whether the kernel takes the tracer's rules on this host"
    yield from protection.lines(report["protection"]) if report["protection"] else ()
    yield from checks.lines(report["checks"]) if report["checks"] else ()
    yield from encryption.lines(report["encryption"]) if report["encryption"] else ()
    yield from plugins.lines(report)
    yield "objects:"
    shown = {Path(plugin.path) for plugin in hardened.policy.plugins}
    for item in hardened.policy.objects:
        sites = len({grant.site for grant in item.grants})
        if sites or item.path not in shown:
            yield f"  {item.role.name.lower():8} {sites:4} sites  {item.path}"
    yield from (f"warning: {warning}" for warning in report["warnings"])


def site_line(site: dict[str, Any]) -> str:
    place = Path(site["object"]).name + (f"+{site['address']}" if site["address"] else "")
    arguments = "".join(f" arg{n}={','.join(values)}" for n, values in site["symbolic"].items())
    function = f"  in {site['function']}" if site["function"] else ""
    denied = " (denied)" if site["denied"] else ""
    return f"{place:32} {site['call']}{arguments}{denied}{function}"
