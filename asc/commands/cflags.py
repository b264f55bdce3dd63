"""`asc cflags` prints the compiler option for programs that use asc's public header."""

import click

from asc.commands.output import Command, print_lines
from rewriter.native import header_path


@click.command("cflags", cls=Command)
def command() -> None:
    """Print the compiler option that finds asc_trace.h."""
    print_lines(f"-I{header_path().parent}")
