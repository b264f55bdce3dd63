"""asc export."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, warn
from asc.export.formats import FORMATS, export
from asc.store.programs import read_hardened


@click.command("export", cls=Command)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(FORMATS)),
    required=True,
    help="An OCI seccomp profile, or a systemd drop-in.",
)
@click.argument("file", type=FILE)
def command(format_name: str, file: Path) -> None:
    """Print a hardened FILE's policy as a weaker profile for its original."""
    text, warnings = export(read_hardened(file), format_name)
    click.echo(text)
    for warning in warnings:
        warn(warning)
