"""`asc forget` removes programs from the store's records."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, print_error, print_lines, warn
from asc.install.forget import forget, forget_original
from asc.store.registry import Registry
from asc.store.store import Store
from policygen.errors import AscError
from policygen.phrases import counted
from rewriter.preamble import belongs_to


def _forget(file: Path, store: Store, only_original: bool) -> None:
    if only_original:
        path, original = forget_original(file, store)
        print_lines(f"{path}: no longer follows {original}")
        return
    path = forget(file, store)
    print_lines(f"{path}: forgotten")
    if belongs_to(path, store.path):
        warn(f"{path} is still hardened, but no refresh will follow its libraries")


@click.command("forget", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option(
    "--original", is_flag=True, help="Keep FILE's record, but ignore changes to its original."
)
@click.option(
    "--seals", is_flag=True, help="Move the seals that no known program uses to previous/."
)
def command(files: tuple[Path, ...], original: bool, seals: bool) -> None:
    """Remove FILE from the store's records, so that asc no longer refreshes it."""
    if not files and (original or not seals):
        raise click.UsageError("Missing argument 'FILE...'.")
    store, failed = Store.default(), False
    with store.lock():
        for file in files:
            try:
                _forget(file, store, original)
            except AscError as error:
                print_error(error)
                failed = True
        if seals:
            count = Registry(store).set_unused_seals_aside()
            print_lines(f"{counted(count, 'seal')} moved to {store.previous / store.seals.name}")
    if failed:
        raise SystemExit(1)
