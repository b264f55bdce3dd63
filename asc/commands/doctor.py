"""`asc doctor` checks whether this host can run hardened programs."""

import click

from asc.commands.output import Command, print_lines
from asc.explain.host_checks import check_host, host_notes, systemd_drop_in
from asc.store.store import Store


@click.command("doctor", cls=Command)
@click.option("--systemd", "drop_in_only", is_flag=True, help="Print only the systemd drop-in.")
def command(drop_in_only: bool) -> None:
    """Check this host's requirements, and print a systemd drop-in for hardened services."""
    store = Store.default()
    drop_in = systemd_drop_in(store)
    if drop_in_only:
        print_lines(*drop_in)
        return
    findings = check_host(store)
    for finding in findings:
        print_lines(
            f"MISSING  {finding.subject}: {finding.problem}"
            if finding.problem
            else f"ok       {finding.subject}"
        )
    print_lines(
        *(f"note     {note}" for note in host_notes(store)),
        "",
        "For a hardened service, save this as /etc/systemd/system/NAME.service.d/asc.conf:",
        "",
        *drop_in,
    )
    if any(finding.problem for finding in findings):
        raise SystemExit(1)
