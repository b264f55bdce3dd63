"""The Authenticated System Calls paper's tables 4 and 6, and its Andrew-style run."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

import click

from benchmarks import plot
from benchmarks.contest import Contest
from benchmarks.definition import read_folder
from benchmarks.overhead import HEADER, RUNS, Overhead
from benchmarks.rounds import alternate, reload, together
from benchmarks.workshop import SOURCES, Workshop, number_from

_SUITES = SOURCES / "suites"
# The counts make each run last about a fifth of a second.
_CALLS = {
    "getpid": ("getpid", 600_000),
    "gettimeofday": ("gettimeofday", 500_000),
    "gettimeofday through the vDSO": ("vdso", 4_000_000),
    "read of 4 KiB": ("read", 250_000),
    "write of 4 KiB": ("write", 100_000),
    "brk": ("brk", 500_000),
}


def table4(shop: Workshop) -> Iterator[Overhead]:
    original, hardened = shop.pair(shop.compile("one_call"), "one_call")

    def compare(subject: str, rival: list[Path], call: str, count: int) -> Overhead:
        runs = [partial(number_from, *start, call, str(count)) for start in ([original], rival)]
        rounds = []
        for number in range(RUNS):
            reload(original)
            reload(hardened)
            rounds.append(alternate(number, together, runs))
        return Overhead.of(subject, "ns", rounds)

    for subject, (call, count) in _CALLS.items():
        yield compare(subject, [hardened], call, count)
    least = [shop.compile("least_filter"), original]
    yield compare("getpid under a filter of two instructions", least, *_CALLS["getpid"])


def table6(shop: Workshop) -> Iterator[Overhead]:
    rows = []
    for suite, subject in (
        ("spec-style", "mean of the SPEC-style programs"),
        ("call-heavy", "mean of all"),
    ):
        for benchmark in read_folder(_SUITES / suite):
            rounds = Contest(shop, benchmark).rounds()
            rows.append(Overhead.of(benchmark.name, "s", rounds))
            yield rows[-1]
        yield Overhead.mean_of(rows, subject)


def andrew(shop: Workshop) -> Iterator[Overhead]:
    for name, files in (("large", "1 MiB"), ("tiny", "1 KiB")):
        contest = Contest(shop, read_folder(_SUITES / "andrew", [name])[0])
        for clock, elapsed in (("processor time", False), ("elapsed time", True)):
            yield Overhead.of(f"files of {files}, {clock}", "s", contest.rounds(elapsed))


def report(tables: Mapping[str, Iterable[Overhead]], picture: Path) -> None:
    """Prints each row as soon as it is measured."""
    measured: dict[str, list[Overhead]] = {}
    for title, rows in tables.items():
        for row in rows:
            if title not in measured:
                click.echo(f"\n{title}\n\n{HEADER}")
            click.echo(row.row())
            measured.setdefault(title, []).append(row)
    plot.draw(measured, picture)
    click.echo(f"\nThe plot is {picture}")
