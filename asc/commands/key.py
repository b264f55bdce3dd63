"""asc key."""

import click

from asc.output import Command, say
from asc.store import store_with_key
from rewriter.recipients import as_text
from rewriter.rotation import prepare_store


@click.command("key", cls=Command)
def command() -> None:
    """Print this store's public key, for `asc-install --recipient` on another host."""
    say(as_text(prepare_store(store_with_key()).identity.public_key))
