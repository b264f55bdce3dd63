"""asc log."""

import click

from asc.commands.output import Command, json_option, say, say_json
from asc.store.log import log_folders, read_events, what, when, where


@click.command("log", cls=Command)
@json_option
def command(as_json: bool) -> None:
    """List the calls that were refused, oldest first."""
    events = read_events()
    if as_json:
        say_json(events)
    elif not events:
        say(f"no refusals in {' or '.join(map(str, log_folders()))}")
    else:
        for event in events:
            call = f"{event['call']} {what(event)}".rstrip()
            say(
                f"{event['id']}  {when(event)}  {event['program']}[{event['pid']}]  "
                f"{call} at {where(event)}: {event['rule']}, {event['action']}"
            )
