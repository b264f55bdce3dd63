"""`asc why` explains one event from the log."""

import click

from asc.commands.output import Command, print_lines, warn
from asc.explain.events import explanation
from asc.store.log import find_event


@click.command("why", cls=Command)
@click.argument("identifier", metavar="[EVENT]", required=False)
def command(identifier: str | None) -> None:
    """Explain the latest refusal, or the one whose id in `asc log` is EVENT."""
    print_lines(*explanation(find_event(identifier, warn)))
