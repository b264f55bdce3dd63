"""asc refresh."""

import os
from pathlib import Path
from typing import BinaryIO

import click

from asc.commands.output import FILE, Command, conclude, json_option
from asc.commands.seal_reports import present
from asc.commands.store_key import store_with_key
from asc.install.refresh import refresh


@click.command("refresh", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option(
    "--discover",
    type=click.File("rb"),
    metavar="LIST",
    help="Also take the hardened programs among these paths, one on each line. `-` is the input.",
)
@click.option("--forget", is_flag=True, help="Forget programs that are gone or no longer hardened.")
@json_option
def command(
    files: tuple[Path, ...], discover: BinaryIO | None, forget: bool, as_json: bool
) -> None:
    """Bring each program of the store, or each FILE, up to date after an upgrade."""
    if files and discover:
        raise click.UsageError("give either FILE or --discover")
    store = store_with_key()
    listed = discover.read().replace(b"\0", b"\n").splitlines() if discover else []
    # pacman leaves out the first slash.
    candidates = [Path("/", os.fsdecode(line)) for line in listed]
    conclude(present(refresh(store, files, candidates, forget), as_json), as_json)
