"""asc status."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click

from asc.back_end import back_end_of
from asc.output import FILE, Command, json_option, say, say_json
from asc.summary import kernel_obstacles, tracer_reasons
from rewriter.hardened import read_hardened
from rewriter.store import Store

_back_end_of = cache(back_end_of)


def _program(path: Path) -> dict[str, Any]:
    hardened = read_hardened(path)
    back_end = _back_end_of(Store(hardened.store))
    obstacles = kernel_obstacles(hardened.policy, hardened.audit) if back_end.daemon else []
    has_states = any(note.kind == "state" for note in hardened.policy.rules.notes)
    if back_end.daemon and has_states and not back_end.daemon["takes_states"]:
        obstacles.append("state rules need a kernel that is booted with preempt=voluntary or none")
    in_kernel = bool(back_end.daemon) and not obstacles
    tracer = tracer_reasons(hardened.policy, hardened.audit, beside_kernel=in_kernel)
    return {
        "file": str(path),
        "back_end": "kernel" if in_kernel else "tracer" if tracer else "filter",
        "reason": "; ".join(obstacles) or back_end.reason,
        "tracer": tracer,
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"deep rules: {report['back_end']}, since {report['reason']}"
    if daemon := report["daemon"]:
        yield (
            "starts: {admitted} admitted, {declined} left to a verifier, {refused} refused; "
            "running: {processes} processes under {policies} policies; events lost: {lost_events}"
        ).format_map(daemon)
        yield from (f"protected: {pattern}" for pattern in daemon["protected"])
    for program in report["programs"]:
        yield f"{program['file']}: {program['back_end']}, since {program['reason']}"
        if program["back_end"] == "kernel" and program["tracer"]:
            yield f"  with a tracer beside it ({'; '.join(program['tracer'])})"


@click.command("status", cls=Command)
@click.argument("files", metavar="[FILE]...", type=FILE, nargs=-1)
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Say whether the kernel or the tracer enforces deep rules, here and for each FILE."""
    store = Store.default()
    back_end = _back_end_of(store)
    report = {
        "store": str(store.path),
        "back_end": back_end.name,
        "reason": back_end.reason,
        "daemon": back_end.daemon,
        "programs": list(map(_program, files)),
    }
    if as_json:
        say_json(report)
    else:
        say(*_lines(report))
