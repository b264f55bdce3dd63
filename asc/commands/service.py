"""`asc service` hardens systemd services. Its hidden subcommands are run by asc's own units."""

import os
import signal
import socket
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from asc.commands.output import (
    Command,
    finish_batch,
    json_option,
    meta_option,
    print_error,
    print_lines,
    warn,
)
from asc.commands.progress import status_line
from asc.commands.seal_reports import print_reports
from asc.commands.store_key import store_with_key
from asc.services import systemd, upkeep
from asc.services.undoing import hardened_units_named, undo_service
from asc.store.locations import SYSTEM_STORE
from asc.store.service_copies import units_with_files
from asc.store.services import Service, has_systemd, known_units
from asc.store.store import Store
from policygen.errors import AscError, as_asc_error

if TYPE_CHECKING:
    from asc.services.hardening import Listener, Outcome

# asc-prepare@.service lets the service start after any other status.
_EXIT_UNSAFE_START = 78


def _check_host(needs_systemd: bool = True) -> None:
    if os.geteuid() != 0:
        raise AscError("only root can change a service", "run this with sudo")
    if Store.default().path != SYSTEM_STORE.resolve():
        raise AscError(f"services use the store {SYSTEM_STORE}", "unset ASC_HOME")
    if needs_systemd and not has_systemd():
        raise AscError("systemd is not running here", "harden the program with asc-install")
    # A closed terminal or a plain `kill` then rolls back at once, as Ctrl-C does.
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)


def _show_policy(path: Path, text: str) -> None:
    print_lines(f"{path}:", *(f"  {line}" for line in text.splitlines()), "")


def _change(
    unit: systemd.Unit, work: Callable[["Listener"], "Outcome"], as_json: bool
) -> dict[str, Any]:
    # The analysis is slow to import, and each start of a service runs this module.
    from asc.commands.service_reports import outcome_json, outcome_lines
    from asc.services.hardening import Listener

    warnings: list[str] = []

    def note(text: str) -> None:
        warnings.append(text)
        warn(text)

    try:
        with as_asc_error(), status_line(f"looking at {unit.name}") as step:
            outcome = work(Listener(note, step, (lambda *_: None) if as_json else _show_policy))
    except AscError as error:
        print_error(error)
        return {"unit": unit.name, **error.as_json()}
    if not as_json:
        print_lines(*outcome_lines(outcome))
    return outcome_json(outcome) | {"warnings": warnings}


@click.group("service")
def command() -> None:
    """Learn what a systemd service uses, harden it, or undo that."""


@command.command("learn", cls=Command)
@click.argument("name", metavar="UNIT")
@json_option
def learn(name: str, as_json: bool) -> None:
    """Restart UNIT unconfined, and record the files and addresses that it uses."""
    from asc.services import hardening

    _check_host()
    units = systemd.units_named(name, known_units(Store.default()))
    store = store_with_key()
    results = [_change(u, partial(hardening.learn, store, u), as_json) for u in units]
    finish_batch(results, as_json)


@command.command("harden", cls=Command)
@click.argument("name", metavar="UNIT")
@meta_option
@click.option(
    "--allow-ptrace",
    is_flag=True,
    help="Let the unit use ptrace if it forbids that and the policy needs the tracer.",
)
@click.option(
    "--landlock",
    is_flag=True,
    help="Convert the policy to the nearest one that Landlock enforces, and list what changes.",
)
@json_option
def harden(name: str, meta: Path | None, allow_ptrace: bool, landlock: bool, as_json: bool) -> None:
    """Write UNIT's policy to /etc/asc, enforce it, test it, and roll back if it fails."""
    from asc.services import hardening

    _check_host()
    units = systemd.units_named(name, known_units(Store.default()))
    store = store_with_key()
    options = hardening.Options(meta, allow_ptrace, landlock)
    results = [_change(u, partial(hardening.harden, store, u, options), as_json) for u in units]
    finish_batch(results, as_json)


def undo_services(store: Store, units: Iterable[str]) -> bool:
    """Undoes each unit and says so. Returns whether none has failed."""
    is_complete = True
    for unit in units:
        try:
            with as_asc_error():
                undo_service(store, unit, warn)
        except AscError as error:
            print_error(error)
            is_complete = False
            continue
        policy = Service(store, unit).policy
        kept = f"; its policy stays in {policy}" if policy.exists() else ""
        print_lines(f"{unit}: no longer hardened{kept}")
    return is_complete


@command.command("undo", cls=Command)
@click.argument("name", metavar="[UNIT]", required=False)
@click.option("--all", "everything", is_flag=True, help="Undo every hardened service.")
def undo(name: str | None, everything: bool) -> None:
    """Make UNIT run its packaged programs again, and restart it."""
    if bool(name) == everything:
        raise click.UsageError("give either UNIT or --all")
    _check_host(needs_systemd=not everything)
    store = Store.default()
    units = hardened_units_named(store, name) if name else units_with_files(store)
    if name and not units:
        print_lines(f"{systemd.service_name(name)}: not hardened")
    if not undo_services(store, units):
        raise SystemExit(1)


@command.command("prepare", cls=Command, hidden=True)
@click.argument("unit")
def prepare(unit: str) -> None:
    """Bring UNIT's copies and drop-in up to date, before it starts."""
    try:
        print_reports(upkeep.prepare(Store.default(), systemd.service_name(unit), warn), False)
    except upkeep.UnsafeStartError as error:
        print_error(error)
        raise SystemExit(_EXIT_UNSAFE_START) from error


@command.command("answer", cls=Command, hidden=True)
def answer() -> None:
    """Refresh the copies of the service that has connected to standard input."""
    with socket.socket(fileno=sys.stdin.fileno()) as connection:
        print_reports(upkeep.answer(Store.default(), connection), as_json=False)


@command.command("collect", cls=Command, hidden=True)
def collect() -> None:
    """Write the refusals of services to the journal."""
    from asc.services.journal import collector

    collector.collect()
