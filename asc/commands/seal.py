"""asc seal."""

from collections.abc import Iterator
from pathlib import Path

import click

from asc.commands.output import FILE, Command, conclude, json_option, meta_option, mode_option
from asc.commands.seal_reports import present, real_paths
from asc.commands.store_key import store_with_key
from asc.install.sealing import Report, Sealer, sealer_of
from policygen.elf.search import lasting_library_path
from policygen.errors import AscError, as_asc_error
from policygen.metapolicy.language import read_meta_policy
from policygen.policy.recipe import Overrides, meta_fields


def _seal(sealer: Sealer, paths: list[Path], overrides: Overrides, reset: bool) -> Iterator[Report]:
    jobs = []
    for path in paths:
        try:
            with as_asc_error():
                jobs.append(sealer.order(path, overrides, reset))
        except AscError as error:
            yield Report(path, error=error)
    yield from sealer.run(jobs)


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
    overrides = meta_fields(read_meta_policy(meta)) if meta else {}
    if mode:
        overrides["audit"] = mode == "audit"
    if folders := lasting_library_path():
        overrides["library_path"] = folders
    with sealer_of(store_with_key()) as sealer:
        results = present(_seal(sealer, real_paths(files), overrides, reset), as_json)
    conclude(results, as_json)
