"""asc undo."""

from pathlib import Path

import click

from asc.output import FILE, Command, say, warn
from rewriter.hardened import read_hardened
from rewriter.identity import write_like


@click.command("undo", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Turn a hardened FILE back into its original, byte for byte."""
    for warning in write_like(file, file.resolve(), read_hardened(file).original(), replaces=True):
        warn(warning)
    say(f"{file}: restored")
