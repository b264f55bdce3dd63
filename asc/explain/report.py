"""asc show --html: one page that needs no other file, no network and no script."""

import os
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from asc.explain import encryption
from asc.explain.call_chains import Chains, Way, all_ways
from asc.explain.call_graph import call_graph
from asc.explain.verdicts import CAVEAT, Finding, assess
from asc.store.atomic_files import replace_file
from asc.store.replaceable import check_replaceable, has_mark
from policygen.phrases import counted, printable
from policygen.policy.summary import site_count
from policygen.syscalls.symbolic import spell_all
from rewriter.hardened import Hardened

_GRAVITY = ("code", "system", "network", "processes", "files")


def _visible(value: object) -> object:
    """Names come from binaries, and may hold control characters or bytes that are no text."""
    return value if isinstance(value, Markup) else printable(str(value))


def _by_graph(findings: list[Finding]) -> list[list[Finding]]:
    """The gravest first. Abilities that have the same sites share a graph."""
    alike: dict[tuple[Way, ...], list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: _GRAVITY.index(finding.group)):
        alike.setdefault(tuple(finding.ways), []).append(finding)
    return [group for ways, group in alike.items() if ways]


def render(hardened: Hardened, report: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"counted": counted, "file_name": os.path.basename}
    chains, findings = Chains(hardened), assess(hardened)
    return environment.get_template("report.html").render(
        report=report,
        policy=hardened.policy,
        site_count=site_count(hardened.policy),
        findings=findings,
        graphs=_by_graph(findings),
        open_ways=[way for way in all_ways(hardened.policy) if way.grant.number is None],
        call_graph=lambda ways: call_graph(chains, ways),
        spell_all=spell_all,
        caveat=CAVEAT,
        encryption=list(encryption.lines(report["encryption"])) if report["encryption"] else [],
    )


def write_report(path: Path, hardened: Hardened, report: dict[str, Any]) -> None:
    is_report = has_mark(b"<!DOCTYPE html>", b": system call policy</title>")
    check_replaceable(path, "report of asc's", is_report, "--html")
    os.umask(umask := os.umask(0))
    replace_file(path, render(hardened, report).encode(), 0o666 & ~umask)
