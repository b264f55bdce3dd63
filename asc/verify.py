"""asc verify."""

from pathlib import Path

import click

from asc.output import FILE, Command, say
from policygen.errors import AscError
from rewriter.hardened import read_hardened
from rewriter.store import Store, run_verifier


@click.command("verify", cls=Command)
@click.argument("file", type=FILE)
def command(file: Path) -> None:
    """Check a hardened FILE's seal, content and libraries, as its next start will."""
    store = Store(read_hardened(file).store)
    if (check := run_verifier("check", file.absolute())).returncode:
        cause, _, remedy = check.stderr.strip().partition("; ")
        raise AscError(f"{file}: {cause}", remedy)
    store.check_trust()
    if not store.verifier.is_file():
        raise AscError(f"{file}: {store.verifier} is missing", "any asc-install restores it")
    say(f"{file}: sealed by {store.path}, intact, and its libraries are current")
