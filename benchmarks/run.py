"""`make bench` runs the named benchmarks, and prints the tables of the manual."""

from pathlib import Path

import click

from asc.commands.output import Command
from benchmarks.cases import (
    checks,
    children,
    epochs,
    evaluation,
    installing,
    micro,
    protection,
    release,
    servers,
    shared_core,
    tandem,
)
from benchmarks.harness.report import report
from benchmarks.harness.workspace import temporary_workspace

_BENCHMARKS = {
    "calls": micro.calls,
    "rules": micro.rules,
    "release": release.opens,
    "release-nginx": release.nginx,
    "starts": micro.starts,
    "children": children.under_shell,
    "build": children.build,
    "nginx": servers.nginx,
    "sharing": shared_core.nginx,
    "critical": shared_core.nginx_critical,
    "landlock": shared_core.landlock,
    "redis": servers.redis,
    "events": protection.events,
    "pointers": protection.servers,
    "checks": checks.postmark,
    "threads": checks.threads,
    "secret": epochs.secret,
    "taint": epochs.taint,
    "taint-log": epochs.taint_log,
    "epoch-memory": epochs.memory,
    "tandem": tandem.comparisons,
    "installs": installing.installs,
    "scaling": installing.scaling,
}
_EVALUATION = {
    "table4": ("Single calls", evaluation.table4),
    "table6": ("Whole programs", evaluation.table6),
    "andrew": ("The Andrew-style run", evaluation.andrew),
}
_NAMES = (*_BENCHMARKS, *_EVALUATION)


@click.command(cls=Command)
@click.argument("names", nargs=-1, type=click.Choice(_NAMES))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them, on an otherwise idle machine."""
    names = names or _NAMES
    if comparisons := [_BENCHMARKS[name] for name in names if name in _BENCHMARKS]:
        click.echo("| | Baseline | asc | Ratio | Quartiles |\n|---|--:|--:|--:|---|")
    for compare in comparisons:
        with temporary_workspace() as workspace:
            for comparison in compare(workspace):
                click.echo(comparison.row())
    if parts := [_EVALUATION[name] for name in names if name in _EVALUATION]:
        with temporary_workspace() as workspace:
            tables = {title: measure(workspace) for title, measure in parts}
            report(tables, Path("build/evaluation.svg"))


if __name__ == "__main__":
    main()
