"""asc cflags."""

import click

from asc.commands.output import Command, say
from rewriter.native import header_path


@click.command("cflags", cls=Command)
def command() -> None:
    """Print the compiler option that finds asc_trace.h."""
    say(f"-I{header_path().parent}")
