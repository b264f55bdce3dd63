"""asc log."""

import click

from asc.commands.output import Command, json_option, say, say_json, warn
from asc.explain.events import log_line
from asc.store.log import log_folders, read_events


@click.command("log", cls=Command)
@json_option
def command(as_json: bool) -> None:
    """List the calls that were refused, oldest first."""
    events = read_events(warn)
    if as_json:
        say_json(events)
    elif not events:
        say(f"no refusals in {' or '.join(map(str, log_folders()))}")
    else:
        say(*map(log_line, events))
