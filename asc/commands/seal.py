"""asc seal."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, conclude, json_option, meta_option, mode_option
from asc.commands.seal_reports import present
from asc.commands.store_key import store_with_key
from asc.install.sealing import overrides_for, sealer_of
from asc.store.locations import real_paths


@click.command("seal", cls=Command)
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
@meta_option
@mode_option
@click.option("--reset", is_flag=True, help="Drop what earlier runs asked for.")
@json_option
def command(
    files: tuple[Path, ...], meta: Path | None, mode: str | None, reset: bool, as_json: bool
) -> None:
    """Seal a hardened FILE for this host and its libraries, without changing it."""
    overrides = overrides_for(meta, mode)
    with sealer_of(store_with_key()) as sealer:
        results = present(sealer.seal(real_paths(files), overrides, reset), as_json)
    conclude(results, as_json)
