"""Hardens and compares any folder of benchmarks."""

from collections.abc import Iterator
from pathlib import Path

import click

from asc.commands.output import Command
from benchmarks.contest import Contest
from benchmarks.definition import read_folder
from benchmarks.evaluation import report
from benchmarks.overhead import RUNS, Overhead
from benchmarks.workshop import Workshop, workshop


@click.command(cls=Command)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option("--runs", type=click.IntRange(min=5), default=RUNS, help="Runs for each side.")
@click.option("--elapsed", is_flag=True, help="Run the sides in turn on all cores, by the clock.")
@click.option("--control", is_flag=True, help="Harden nothing, to see the method's own error.")
@click.option("--plot", type=click.Choice(["svg", "png", "pdf"]), default="svg", help="Its format.")
def main(
    folder: Path, names: tuple[str, ...], runs: int, elapsed: bool, control: bool, plot: str
) -> None:
    """Time each NAME.toml in FOLDER, or those named, with and without hardening."""
    benchmarks, title = read_folder(folder, names), folder.resolve().name

    def overheads(shop: Workshop) -> Iterator[Overhead]:
        rows = []
        for benchmark in benchmarks:
            rounds = Contest(shop, benchmark, control).rounds(elapsed, runs)
            rows.append(Overhead.of(benchmark.name, "s", rounds))
            yield rows[-1]
        if len(rows) > 1:
            yield Overhead.mean_of(rows)

    with workshop() as shop:
        report({title: overheads(shop)}, Path("build") / f"{title}.{plot}")


if __name__ == "__main__":
    main()
