"""asc why."""

import click

from asc.commands.output import Command, say, warn
from asc.explain.events import explanation
from asc.store.log import find_event


@click.command("why", cls=Command)
@click.argument("identifier", metavar="[EVENT]", required=False)
def command(identifier: str | None) -> None:
    """Explain a refusal: the EVENT with this id in `asc log`, or else the latest."""
    say(*explanation(find_event(identifier, warn)))
