"""asc recover."""

import os

import click

from asc.commands.output import Command, say
from asc.store.store import Store, run_verifier
from policygen.errors import AscError


@click.command("recover", cls=Command)
def command() -> None:
    """Undo the file changes whose checks never passed, because their tracer was killed."""
    places = {name: os.environ[name] for name in ("HOME", "XDG_STATE_HOME") if name in os.environ}
    done = run_verifier("recover", Store.default().path, env=places)
    say(*done.stdout.splitlines() or ["nothing to undo"] * (not done.returncode))
    if done.returncode:
        cause, _, remedy = done.stderr.strip().partition("; ")
        raise AscError(cause, remedy)
