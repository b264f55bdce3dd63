"""asc tandem."""

from pathlib import Path

import click

from asc.commands.output import Command
from asc.tandem import engine


@click.command("tandem", cls=Command)
@engine.rules_option
@click.option(
    "--live",
    type=click.Choice(["old", "new"]),
    default="old",
    show_default=True,
    help="Whose calls really run.",
)
@click.option(
    "--on-deviation",
    type=click.Choice(["continue", "stop"]),
    default="continue",
    show_default=True,
    help="Let the live program go on alone, or kill it before that call has any effect.",
)
@engine.report_option
@engine.patience_option
@engine.timeout_option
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
    """Run OLD, give NEW the same results, and report the first call in which they differ."""
    first, second = (old, new) if live == "old" else (new, old)
    options = [
        *("-l", engine.find_program(first), "-f", engine.find_program(second)),
        *("-p", engine.milliseconds(patience), "-w", engine.milliseconds(timeout)),
        *["-k"] * (on_deviation == "stop"),
        *engine.rules_for(rules, live),
    ]
    context.exit(not engine.run_engine(options, [first, *arguments], live, report))
