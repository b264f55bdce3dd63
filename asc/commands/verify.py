"""`asc verify` checks a hardened file without running it."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, print_lines
from asc.store.programs import verify


@click.command("verify", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Check a hardened FILE's seal, content and libraries, as asc does when it starts."""
    store = verify(file)
    print_lines(f"{file}: sealed by {store.path}, intact, and its libraries are current")
