"""asc verify."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, say
from asc.store.programs import verify


@click.command("verify", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Check a hardened FILE's seal, content and libraries, as its next start will."""
    store = verify(file)
    say(f"{file}: sealed by {store.path}, intact, and its libraries are current")
