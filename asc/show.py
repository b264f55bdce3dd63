"""asc show."""

import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from asc.output import FILE, Command, json_option, say, say_json
from asc.summary import allowed_calls, enforcement, site_count, tracer_reasons
from policygen.policy import Grant, ObjectPolicy, Role
from policygen.x86_64.syscalls import SYSCALL_SIZE, name_of
from rewriter.hardened import Hardened, read_hardened


def _site(item: ObjectPolicy, grant: Grant, hardened: Hardened) -> dict[str, Any]:
    return {
        "object": str(item.path),
        "address": None if item.role == Role.VDSO else hex(grant.site - SYSCALL_SIZE),
        "function": grant.function or None,
        "call": "*" if grant.number is None else name_of(grant.number),
        "number": grant.number,
        "arguments": {str(c.argument): [hex(v) for v in c.values] for c in grant.constraints},
        "denied": grant.number in hardened.policy.denied,
    }


def describe(hardened: Hardened) -> dict[str, Any]:
    policy = hardened.policy
    return {
        "file": str(hardened.elf.path),
        "format": hardened.preamble.version,
        "mode": "audit" if hardened.audit else "enforce",
        "store": str(hardened.store),
        "syscalls": allowed_calls(policy),
        "denied": sorted(map(name_of, policy.denied)),
        "on_violation": "kill" if policy.kills_denied else "errno",
        "tracer": tracer_reasons(policy, hardened.audit),
        "objects": [
            {"path": str(item.path), "role": item.role.name.lower(), "digest": item.digest.hex()}
            for item in policy.objects
        ],
        "sites": [_site(item, grant, hardened) for item in policy.objects for grant in item.grants],
        "warnings": list(policy.warnings),
    }


def _paragraph(title: str, words: list[str]) -> list[str]:
    lines = textwrap.wrap(" ".join(words), 96, initial_indent="  ", subsequent_indent="  ")
    return [f"{title} ({len(words)}):", *lines] if words else []


def _overview(hardened: Hardened, report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['file']}: {site_count(hardened.policy)} sites, {enforcement(report['tracer'])}"
    yield f"mode: {report['mode']}"
    yield f"store: {report['store']}"
    yield from _paragraph("system calls allowed", report["syscalls"])
    yield from _paragraph(f"denied with {report['on_violation']}", report["denied"])
    yield "objects:"
    for item in hardened.policy.objects:
        sites = len({grant.site for grant in item.grants})
        yield f"  {item.role.name.lower():8} {sites:4} sites  {item.path}"
    yield from (f"warning: {warning}" for warning in report["warnings"])


def _site_line(site: dict[str, Any]) -> str:
    place = Path(site["object"]).name + (f"+{site['address']}" if site["address"] else "")
    arguments = "".join(f" arg{n}={'|'.join(values)}" for n, values in site["arguments"].items())
    function = f"  in {site['function']}" if site["function"] else ""
    return f"{place:32} {site['call']}{arguments}{' (denied)' * site['denied']}{function}"


@click.command("show", cls=Command)
@click.argument("file", type=FILE)
@click.option("--sites", "list_sites", is_flag=True, help="List each site's calls and arguments.")
@json_option
def command(file: Path, list_sites: bool, as_json: bool) -> None:
    """Print the policy that a hardened FILE carries."""
    hardened = read_hardened(file)
    report = describe(hardened)
    if as_json:
        say_json(report)
    elif list_sites:
        say(*map(_site_line, report["sites"]))
    else:
        say(*_overview(hardened, report))
