"""asc rekey."""

import click

from asc.back_end import back_end_of
from asc.output import Command, say, warn
from asc.summary import counted
from policygen.errors import AscError
from rewriter.rotation import rotate_key
from rewriter.store import Store


@click.command("rekey", cls=Command)
def command() -> None:
    """Replace the store's key, and seal its programs with the new one."""
    store = Store.default()
    if not (store.path / "key.pub").exists():
        raise AscError(f"the store {store.path} has no key yet", "check ASC_HOME")
    if back_end_of(store).daemon:
        raise AscError(
            "ascd has given the kernel the present key",
            "stop it meanwhile (systemctl stop ascd), and programs will use a tracer",
        )
    programs = rotate_key(store)
    for path in (path for path, is_sealed in programs.items() if not is_sealed):
        warn(f"{path} had no seal with the old key; see `asc status`")
    say(f"{store.path} has a new key, which seals {counted(sum(programs.values()), 'program')}")
