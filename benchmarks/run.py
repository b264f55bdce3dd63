"""Prints the table of docs/performance.md."""

import click

from benchmarks import installing, micro, recording, servers, sharing
from benchmarks.workshop import workshop

_BENCHMARKS = {
    "calls": micro.calls,
    "rules": micro.rules,
    "starts": micro.starts,
    "nginx": servers.nginx,
    "sharing": sharing.nginx,
    "redis": servers.redis,
    "events": recording.events,
    "pointers": recording.servers,
    "installs": installing.installs,
    "scaling": installing.scaling,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_BENCHMARKS)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all of them, on an otherwise idle machine."""
    click.echo("| | Baseline | asc | Ratio | Quartiles | Goal |\n|---|--:|--:|--:|---|---|")
    for name in names or _BENCHMARKS:
        with workshop() as shop:
            for comparison in _BENCHMARKS[name](shop):
                click.echo(comparison.row())


if __name__ == "__main__":
    main()
