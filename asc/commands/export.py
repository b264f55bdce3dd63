"""`asc export` converts a policy into a profile for another sandbox."""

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
    help="Print an OCI seccomp profile or a systemd drop-in.",
)
@click.argument("file", type=FILE)
def command(format_name: str, file: Path) -> None:
    """Print FILE's policy as a weaker OCI or systemd profile for the unhardened program."""
    text, warnings = export(read_hardened(file), format_name)
    click.echo(text)
    for warning in warnings:
        warn(warning)
