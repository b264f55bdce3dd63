"""Prints the results of `asc seal` and `asc refresh`."""

from collections.abc import Iterable
from typing import Any

from asc.commands.output import print_error, print_lines, warn
from asc.install.sealing import Report
from policygen.phrases import counted, listing
from policygen.policy.summary import why_open

RESTART = "processes that are already running keep their old policy until you restart them"


def _result(report: Report) -> dict[str, Any]:
    result: dict[str, Any] = {"file": str(report.path)}
    if report.error:
        return result | report.error.as_json()
    if report.after:
        now = set(report.after.allowed_calls())
        before = set(report.earlier_calls) or now
        result |= {"syscalls": sorted(now), "gained": sorted(now - before)}
        result["lost"] = sorted(before - now)
        result["children_gained"] = report.gained_by_children()
        result["new_plugins"] = report.new_plugins()
        result["open"] = why_open(report.after) or None
    if report.original:
        result["original"] = str(report.original)
        result["previous"] = str(report.previous) if report.previous else None
    return result | {"warnings": list(report.warnings)}


def _line(result: dict[str, Any]) -> str:
    # Each gain widens the policy, so all are named. Opening or closing it changes hundreds.
    gained = listing(result["gained"], shown=12) if result["open"] else ", ".join(result["gained"])
    names = {"gained": gained, "lost": listing(result["lost"], shown=12)}
    names["its children gained"] = listing(result["children_gained"], shown=12)
    changes = (f"; {key} {text}" for key, text in names.items() if text)
    calls = counted(len(result["syscalls"]), "system call")
    done, kept = "sealed", ""
    if result.get("original", result["file"]) != result["file"]:
        done = f"hardened again from {result['original']}"
        # A service's copy gets no backup.
        kept = f"; the previous copy is {result['previous']}" if result["previous"] else ""
    elif "original" in result:
        done, kept = "hardened again in place", "; `asc undo` restores the plain file"
    if plugins := result["new_plugins"]:
        calls += f" and {counted(len(plugins), 'new plug-in')} ({listing(plugins, shown=3)})"
    if result["open"]:
        calls += f"; it is open, since {result['open']}"
    return f"{result['file']}: {done}, with {calls}{''.join(changes)}{kept}"


def print_reports(reports: Iterable[Report], as_json: bool) -> list[dict[str, Any]]:
    """Prints each report as it arrives, and returns the entries of the JSON output."""
    results = []
    for report in reports:
        results.append(result := _result(report))
        if report.error:
            print_error(report.error)
        for warning in report.warnings:
            warn(f"{report.path}: {warning}")
        if report.after and not as_json:
            print_lines(_line(result))
    return results
