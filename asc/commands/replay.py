"""asc replay."""

import os
from pathlib import Path

import click

from asc.commands.output import FILE, Command
from asc.tandem import engine


@click.command("replay", cls=Command)
@engine.rules_option
@engine.report_option
@engine.timeout_option
@click.argument("trace", type=FILE)
@click.argument("words", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.pass_context
def command(
    context: click.Context,
    rules: Path | None,
    report: Path | None,
    timeout: float,
    trace: Path,
    words: tuple[str, ...],
) -> None:
    """Run CMD on the results in TRACE, and report the first call in which it differs."""
    with trace.open("rb") as file:
        os.set_inheritable(file.fileno(), True)
        options = [
            *("-f", engine.find_program(words[0]), "-t", str(file.fileno())),
            *("-w", engine.milliseconds(timeout), *engine.rules_for(rules, "old")),
        ]
        context.exit(not engine.run_engine(options, words, report=report))
