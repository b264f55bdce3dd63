"""`asc log` lists the events in the log."""

import click

from asc.commands.output import Command, json_option, print_json, print_lines, warn
from asc.explain.events import log_line
from asc.store.log import log_directories, read_events


@click.command("log", cls=Command)
@json_option
def command(as_json: bool) -> None:
    """List the calls that were refused, oldest first."""
    events = read_events(warn)
    if as_json:
        print_json(events)
    elif not events:
        print_lines(f"no refusals in {' or '.join(map(str, log_directories()))}")
    else:
        print_lines(*map(log_line, events))
