"""asc recover."""

import click

from asc.commands.output import Command, say
from asc.store.store import Store
from asc.store.verifier import recover


@click.command("recover", cls=Command)
def command() -> None:
    """Undo the file changes whose checks never passed, because their tracer was killed."""
    undone, failure = recover(Store.default().path)
    say(*undone)
    if failure:
        raise failure
    if not undone:
        say("nothing to undo")
