"""`asc rekey` replaces the store's key."""

import click

from asc.commands.output import Command, print_lines, warn
from asc.commands.store_key import store_with_key
from asc.store.rotation import check_rotatable, rotate_key
from asc.store.store import Store
from policygen.phrases import counted
from rewriter.preamble import is_encrypted


@click.command("rekey", cls=Command)
@click.option(
    "--lost-key", is_flag=True, help="Replace a missing key, even if programs need it to start."
)
def command(lost_key: bool) -> None:
    """Replace the store's key, and seal its programs with the new one."""
    store = Store.default()
    check_rotatable(store)
    programs = rotate_key(store_with_key(even_if_needed=lost_key))
    for path, is_sealed in programs.items():
        if not is_sealed:
            warn(f"{path} had no seal with the old key; see `asc status`")
    if lost_key:
        for path in filter(is_encrypted, programs):
            warn(f"if {path} was encrypted for the lost key, harden its original again")
    print_lines(
        f"{store.path} has a new key, which seals {counted(sum(programs.values()), 'program')}"
    )
