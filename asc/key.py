"""asc key."""

import click

from asc.output import Command, say
from rewriter.recipients import as_text
from rewriter.rotation import prepare_store
from rewriter.store import Store


@click.command("key", cls=Command)
def command() -> None:
    """Print this store's public key, for `asc-install --recipient` on another host."""
    say(as_text(prepare_store(Store.default()).identity.public_key))
