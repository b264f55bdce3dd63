"""Runs asc-tandem, and tells the user what it reports."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from asc.commands.output import FILE, warn
from asc.store.locations import default_store
from asc.store.replaceable import check_replaceable, has_mark
from policygen.errors import AscError
from policygen.phrases import printable
from rewriter.native import tandem_path
from rewriter.preamble import is_encrypted

REPORT_VERSION = 1
_SECONDS = click.FloatRange(0, 86400, min_open=True)

rules_option = click.option(
    "--rules", type=FILE, metavar="FILE", help="Accept the differences that FILE describes."
)
report_option = click.option(
    "--report", type=FILE, metavar="FILE", help="Write the outcome to FILE as JSON."
)
patience_option = click.option(
    "--patience",
    type=_SECONDS,
    default=1,
    metavar="SECONDS",
    show_default=True,
    help="How long threads and signals wait for a thread that makes no call.",
)
timeout_option = click.option(
    "--timeout",
    type=_SECONDS,
    default=30,
    metavar="SECONDS",
    show_default=True,
    help="How much longer than ten times the other's time a call may take to come.",
)


def find_program(name: str) -> str:
    if not (found := shutil.which(name)):
        cause = (
            f"{name} is not executable"
            if os.path.exists(name) and "/" in name
            else f"there is no program {name}"
        )
        raise AscError(cause, "give the path of an executable file, with ./ if it is here")
    if is_encrypted(Path(found)):
        raise AscError(
            f"{name} is encrypted, and a recording would copy its plain code",
            "use the original program",
        )
    return os.path.abspath(found)


def milliseconds(seconds: float) -> str:
    return str(round(1000 * seconds))


def rules_for(path: Path | None, live: str) -> list[str]:
    if not path:
        return []
    # Imported late, here and below, since a run without rules or a deviation should start at once.
    from asc.tandem.rules import rule_options

    return rule_options(path, live)


def _original_environment() -> dict[bytes, bytes]:
    """Python may have added LC_CTYPE to its own."""
    entries = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    return {name: value for name, _, value in entries if name}


def _conclude(report: dict[str, Any], live: str) -> dict[str, Any]:
    if "error" in report:
        cause, _, remedy = report["error"].partition("; ")
        raise AscError(cause, remedy)
    outcome = {
        "version": REPORT_VERSION,
        "calls": report["agreed"],
        "status": None,
        "deviation": None,
    }
    if "status" in report:
        return outcome | {"status": os.waitstatus_to_exitcode(report["status"])}
    from asc.tandem.deviation import Deviation

    deviation = Deviation.from_json(report, live)
    click.echo("\n".join(map(printable, deviation.lines())), err=True)
    return outcome | {"deviation": deviation.as_json()}


def _leave_streams_to_program() -> None:
    with open(os.devnull, "r+b") as nothing:
        for stream in filter(None, (sys.__stdin__, sys.__stdout__)):
            os.dup2(nothing.fileno(), stream.fileno())


def _clear_report(path: Path) -> None:
    """An earlier report must not pass for this run's. A pipe or a terminal has nothing to lose."""
    if path.is_file():
        is_report = has_mark(b"{", b'"version": ', b'"calls": ', b'"status": ')
        check_replaceable(path, "report of asc's", is_report, "--report")
    path.write_text("")


def run_engine(
    options: Sequence[str], words: Sequence[str], live: str = "old", report: Path | None = None
) -> bool:
    """Returns whether there was no deviation. One is shown at once, while the live side goes on."""
    if report:
        _clear_report(report)
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)
    command = [
        str(tandem_path()),
        "-o",
        str(writing),
        "-s",
        str(default_store()),
        *options,
        "--",
        *words,
    ]
    with (
        subprocess.Popen(command, env=_original_environment(), close_fds=False) as engine,
        open(reading) as lines,
    ):
        os.close(writing)
        _leave_streams_to_program()
        # The terminal's signals reach the program by themselves.
        for number in (signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, lambda received, _: engine.send_signal(received))
        if not (line := lines.readline()).endswith("\n"):
            raise AscError("the run was cut off, since a tracer has been ended", "start it again")
        outcome = _conclude(json.loads(line), live)
        if report:
            report.write_text(json.dumps(outcome, indent=2) + "\n")
    if status := outcome["status"]:
        how = f"status {status}" if status > 0 else f"signal {-status}"
        warn(f"the program has ended with {how}")
    return not outcome["deviation"]
