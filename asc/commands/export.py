"""asc export."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, warn
from asc.export import oci, systemd
from asc.export.losses import losses
from asc.export.profile import flatten
from asc.store.programs import read_hardened

_FORMATS = {"oci": oci, "systemd": systemd}


@click.command("export", cls=Command)
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(_FORMATS)),
    required=True,
    help="An OCI seccomp profile, or a systemd drop-in.",
)
@click.argument("file", type=FILE)
def command(format_name: str, file: Path) -> None:
    """Print a hardened FILE's policy as a weaker profile for its original."""
    hardened, target = read_hardened(file), _FORMATS[format_name]
    profile = flatten(hardened, target.LAUNCHER_CALLS)
    lost = [*losses(hardened, profile), *target.losses(profile)]
    click.echo(target.render(profile, lost))
    for loss in lost:
        warn(f"the export loses {loss}")
    warn(target.NOTE)
