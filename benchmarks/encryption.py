"""`make bench-encryption` measures the cost of encrypted code, and draws its plot."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click

from asc.commands.output import FILE, Command
from benchmarks.cases import paging
from benchmarks.harness.comparison import Comparison
from benchmarks.harness.debian import debian_program
from benchmarks.harness.rounds import alternate, in_turn, together
from benchmarks.harness.workspace import SUITES, Workspace, temporary_workspace

_ROUNDS, _START_ROUNDS = 12, 200
_HEADER = "| | Hardened | Encrypted | Ratio | Quartiles |\n|---|--:|--:|--:|---|"


def _milliseconds(command: Sequence[str | Path], elapsed: bool) -> float:
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return 1e3 * (time.perf_counter() - start if elapsed else usage.ru_utime + usage.ru_stime)


def _compare(
    subject: str,
    programs: Sequence[Path],
    arguments: Sequence[str | Path],
    elapsed: bool = True,
    count: int = _ROUNDS,
) -> Comparison:
    runs = [partial(_milliseconds, [executable, *arguments], elapsed) for executable in programs]
    rounds = [alternate(n, in_turn if elapsed else together, runs) for n in range(count)]
    hardened, encrypted = map(list, zip(*rounds, strict=True))
    return Comparison(subject, "ms", hardened, encrypted)


def _whole_programs(workspace: Workspace, linked: Path) -> Iterator[Comparison]:
    (text := workspace.directory / "text").write_text("".join(f"{n**3}\n" for n in range(600_000)))
    script = (SUITES / "few-orders.sql").read_text().replace("5000", "500000")
    shell = debian_program("sqlite3")
    for name, program, work, idle_arguments in (
        ("gzip", debian_program("gzip"), ["-9c", str(text)], ["--version"]),
        ("SQLite, linked in", linked, [script], [""]),
    ):
        programs = (workspace.harden(program), workspace.harden(program, "--encrypt"))
        yield _compare(f"{name}: elapsed", programs, work)
        yield _compare(f"{name}: its own processor time", programs, work, False)
        yield _compare(f"{name}: a start", programs, idle_arguments, count=_START_ROUNDS)
    for options in (("--encrypt",), ("--encrypt", "--resident-pages", "4")):
        programs = (workspace.harden(shell), workspace.harden(shell, *options))
        yield _compare(f"Debian's sqlite3, `{' '.join(options)}`", programs, [":memory:", script])


@click.command(cls=Command)
@click.argument("parts", nargs=-1, type=click.Choice(("whole", "paging")))
@click.option("--plot", type=FILE, default="build/encryption.svg", show_default=True)
def main(parts: tuple[str, ...], plot: Path) -> None:
    """Time encrypted programs against hardened ones, on an otherwise idle machine."""
    with temporary_workspace() as workspace:
        linked = workspace.compile("sql", "-s", "-l:libsqlite3.a", "-lm")
        if "whole" in parts or not parts:
            click.echo(_HEADER)
            for comparison in _whole_programs(workspace, linked):
                click.echo(comparison.row())
        if "paging" in parts or not parts:
            curves = list(paging.curves(workspace, linked))
            for curve in curves:
                click.echo("\n".join(["", *curve.lines()]))
            paging.draw(curves, plot)


if __name__ == "__main__":
    main()
