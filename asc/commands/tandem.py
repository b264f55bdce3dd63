"""`asc tandem` runs two versions of a program side by side, and compares their system calls."""

from pathlib import Path

import click

from asc.commands.output import Command
from asc.commands.tandem_shared import (
    patience_option,
    report_option,
    rules_option,
    show_deviation,
    timeout_option,
    warn_of_failure,
)
from asc.tandem.engine import Comparison


@click.command("tandem", cls=Command)
@rules_option
@click.option(
    "--live",
    type=click.Choice(["old", "new"]),
    default="old",
    show_default=True,
    help="Which program's system calls reach the kernel.",
)
@click.option(
    "--on-deviation",
    type=click.Choice(["continue", "stop"]),
    default="continue",
    show_default=True,
    help="Let the live program continue alone, or kill it before the differing call runs.",
)
@report_option
@patience_option
@timeout_option
@click.argument("old")
@click.argument("new")
@click.argument("arguments", metavar="[-- ARGS...]", nargs=-1, type=click.UNPROCESSED)
@click.pass_context
def command(
    context: click.Context,
    rules: Path | None,
    live: str,
    on_deviation: str,
    report: Path | None,
    patience: float,
    timeout: float,
    old: str,
    new: str,
    arguments: tuple[str, ...],
) -> None:
    """Run OLD, give NEW the same system call results, and report the first call that differs."""
    comparison = Comparison(rules, report, timeout, show_deviation)
    outcome = comparison.run_both(old, new, arguments, live, patience, stops=on_deviation == "stop")
    warn_of_failure(outcome)
    context.exit(1 if outcome["deviation"] else 0)
