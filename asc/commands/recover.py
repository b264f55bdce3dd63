"""`asc recover` rolls back the undo logs that killed tracers have left behind."""

import click

from asc.commands.output import Command, print_lines
from asc.store.store import Store
from asc.store.verifier import recover


@click.command("recover", cls=Command)
def command() -> None:
    """Undo the unchecked file changes of programs whose tracer was killed."""
    undone, failure = recover(Store.default().path)
    print_lines(*undone)
    if failure:
        raise failure
    if not undone:
        print_lines("nothing to undo")
