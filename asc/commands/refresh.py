"""asc refresh."""

import os
from pathlib import Path
from typing import BinaryIO

import click

from asc.commands.output import FILE, Command, conclude, json_option
from asc.commands.seal_reports import present, real_paths
from asc.commands.store_key import store_with_key
from asc.install.refresh import Refresh
from asc.install.sealing import sealer_of
from asc.store.registry import packaged_programs
from rewriter.preamble import belongs_to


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
    candidates = [*packaged_programs(), *(Path("/", os.fsdecode(line)) for line in listed)]
    found = [path for path in candidates if not files and belongs_to(path, store.path)]
    with sealer_of(store) as sealer:
        refresh = Refresh(sealer, forget)
        paths = real_paths(files) or [*refresh.known_paths(), *real_paths(found)]
        results = present(refresh.run(paths, are_named=bool(files)), as_json)
    conclude(results, as_json)
