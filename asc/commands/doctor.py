"""asc doctor."""

import click

from asc.commands.output import Command, say
from asc.explain.host_checks import check_host, systemd_drop_in
from asc.store.back_end import back_end_of
from asc.store.store import Store
from rewriter.native import omitted_parts


@click.command("doctor", cls=Command)
@click.option("--systemd", "drop_in_only", is_flag=True, help="Print only the systemd drop-in.")
def command(drop_in_only: bool) -> None:
    """Say what this host lacks, and what a hardened service's unit needs."""
    store = Store.default()
    drop_in = systemd_drop_in(store)
    if drop_in_only:
        say(*drop_in)
        return
    findings = check_host(store)
    for finding in findings:
        say(
            f"MISSING  {finding.subject}: {finding.fault}"
            if finding.fault
            else f"ok       {finding.subject}"
        )
    for part, reason in omitted_parts().items():
        say(f"note     asc was built without {part}, because {reason}")
    back_end = back_end_of(store)
    say(
        f"note     the {back_end.name} enforces deep rules, since {back_end.reason}",
        "",
        "For a hardened service, save this as /etc/systemd/system/NAME.service.d/asc.conf:",
        "",
        *drop_in,
    )
    if any(finding.fault for finding in findings):
        raise SystemExit(1)
