"""asc forget."""

from pathlib import Path

import click

from asc.commands.output import FILE, Command, complain, say, warn
from asc.install.forget import forget, forget_original
from asc.store.registry import Registry
from asc.store.store import Store
from policygen.errors import AscError
from policygen.phrases import counted
from rewriter.preamble import belongs_to


def _forget(file: Path, store: Store, only_original: bool) -> None:
    if only_original:
        path, original = forget_original(file, store)
        say(f"{path}: no longer follows {original}")
        return
    path = forget(file, store)
    say(f"{path}: forgotten")
    if belongs_to(path, store.path):
        warn(f"{path} is still hardened, but no refresh will follow its libraries")


@click.command("forget", cls=Command)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=FILE)
@click.option("--original", is_flag=True, help="Only stop following the copy's original.")
@click.option("--seals", is_flag=True, help="Set aside the seals that no known program has.")
def command(files: tuple[Path, ...], original: bool, seals: bool) -> None:
    """Tell the store that FILE is gone, or is meant to be plain."""
    if not files and (original or not seals):
        raise click.UsageError("Missing argument 'FILE...'.")
    store, failed = Store.default(), False
    with store.lock():
        for file in files:
            try:
                _forget(file, store, original)
            except AscError as error:
                complain(error)
                failed = True
        if seals:
            count = Registry(store).set_unused_seals_aside()
            say(f"{counted(count, 'seal')} moved to {store.previous / store.seals.name}")
    if failed:
        raise SystemExit(1)
