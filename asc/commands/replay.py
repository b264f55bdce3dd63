"""`asc replay` runs a program against a recorded trace."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command
from asc.commands.tandem_shared import (
    report_option,
    rules_option,
    show_deviation,
    timeout_option,
    warn_of_failure,
)
from asc.tandem.engine import Comparison


@click.command("replay", cls=Command)
@rules_option
@report_option
@timeout_option
@click.argument("trace", type=FILE)
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def command(
    context: click.Context,
    rules: Path | None,
    report: Path | None,
    timeout: float,
    trace: Path,
    arguments: tuple[str, ...],
) -> None:
    """Run CMD with the system call results in TRACE, and report the first call that differs."""
    outcome = Comparison(rules, report, timeout, show_deviation).replay(trace, arguments)
    warn_of_failure(outcome)
    context.exit(1 if outcome["deviation"] else 0)
