"""`make bench-folder` times any suite of benchmarks with and without hardening."""

from collections.abc import Iterator
from pathlib import Path

import click

from asc.commands.output import Command
from benchmarks.harness.overhead import RUNS, Overhead
from benchmarks.harness.report import report
from benchmarks.harness.runner import Runner
from benchmarks.harness.suite import read_suite
from benchmarks.harness.workspace import Workspace, temporary_workspace


@click.command(cls=Command)
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option(
    "--runs", type=click.IntRange(min=5), default=RUNS, help="How often to run each side."
)
@click.option("--elapsed", is_flag=True, help="Measure elapsed time, running the sides in turn.")
@click.option("--control", is_flag=True, help="Harden nothing, to see the method's own error.")
@click.option(
    "--plot", type=click.Choice(["svg", "png", "pdf"]), default="svg", help="The plot's format."
)
def main(
    directory: Path, names: tuple[str, ...], runs: int, elapsed: bool, control: bool, plot: str
) -> None:
    """Time each NAME.toml in DIRECTORY, or those named, with and without hardening."""
    benchmarks, title = read_suite(directory, names), directory.resolve().name

    def overheads(workspace: Workspace) -> Iterator[Overhead]:
        rows = []
        for benchmark in benchmarks:
            rounds = Runner(workspace, benchmark, control).rounds(elapsed, runs)
            rows.append(Overhead.of(benchmark.name, "s", rounds))
            yield rows[-1]
        if len(rows) > 1:
            yield Overhead.mean_of(rows)

    with temporary_workspace() as workspace:
        report({title: overheads(workspace)}, Path("build") / f"{title}.{plot}")


if __name__ == "__main__":
    main()
