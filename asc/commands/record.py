"""`asc record` writes a program's system calls and their results to a trace."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command
from asc.commands.tandem_shared import (
    patience_option,
    show_deviation,
    warn_of_failure,
)
from asc.tandem.engine import record


@click.command("record", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option("-o", "output", type=FILE, metavar="TRACE", required=True, help="Write to TRACE.")
@patience_option
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(output: Path, patience: float, arguments: tuple[str, ...]) -> None:
    """Run CMD, and write its system calls and their results to a trace for `asc replay`."""
    warn_of_failure(record(arguments, output, patience, show_deviation))
