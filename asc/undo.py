"""asc undo."""

import contextlib
from pathlib import Path

import click

from asc.output import FILE, Command, say, warn
from rewriter.hardened import read_hardened
from rewriter.identity import write_like
from rewriter.registry import Registry
from rewriter.store import Store


@click.command("undo", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Turn a hardened FILE back into its original, byte for byte."""
    hardened = read_hardened(file, later_seal=False)
    for warning in write_like(file, file.resolve(), hardened.original(), replaces=True):
        warn(warning)
    # The file may name any store, and only its owner can change that.
    if hardened.store == (store := Store.default()).path:
        with contextlib.suppress(OSError):
            Registry(store).forget(file.resolve())
    say(f"{file}: restored")
