"""`asc key` prints the store's public key for encryption."""

import click

from asc.commands.output import Command, print_lines
from asc.commands.store_key import store_with_key
from asc.store.rotation import prepare_store
from rewriter.recipients import as_text


@click.command("key", cls=Command)
def command() -> None:
    """Print this store's public key, for `asc-install --recipient` on another host."""
    print_lines(as_text(prepare_store(store_with_key()).identity.public_key))
