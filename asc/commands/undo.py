"""`asc undo` restores the original of a hardened file."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, print_lines, warn
from asc.install.undo import undo


@click.command("undo", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Turn a hardened FILE back into its original, byte for byte."""
    undo(file, warn)
    print_lines(f"{file}: restored")
