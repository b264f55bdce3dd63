"""The options and the output that `asc tandem`, `asc record` and `asc replay` share."""

from collections.abc import Iterable

import click

from asc.commands.output import FILE, warn
from asc.tandem.engine import Outcome
from policygen.phrases import ending, printable

_SECONDS = click.FloatRange(0, 86400, min_open=True)
rules_option = click.option(
    "--rules",
    type=FILE,
    metavar="FILE",
    help="Accept the differences that the rules in FILE describe.",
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
    help="How long other threads and signals wait for a thread that makes no system call.",
)
timeout_option = click.option(
    "--timeout",
    type=_SECONDS,
    default=30,
    metavar="SECONDS",
    show_default=True,
    help="Wait for a call ten times as long as the other program took, plus this long.",
)


def show_deviation(lines: Iterable[str]) -> None:
    click.echo("\n".join(map(printable, lines)), err=True)


def warn_of_failure(outcome: Outcome) -> None:
    if status := outcome["status"]:
        warn(f"the program has ended with {ending(status)}")
