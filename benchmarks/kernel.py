"""`make bench-kernel` measures the kernel verifier in an emulated guest.

The host hardens the programs, and the guest only runs them.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from benchmarks.cases.micro import rule_variants
from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.workspace import CHECKOUT, output_of, temporary_workspace
from rewriter.native import daemon_path

# It takes this many rounds to show a difference of 5%.
_ROUNDS = 121
_FEW_ROUNDS = _ROUNDS // 8
_HEADING = "| Emulated, Linux {} | Baseline | asc | Ratio | Quartiles |\n|---|--:|--:|--:|---|"


@contextmanager
def _daemon(store: Path) -> Iterator[None]:
    with subprocess.Popen([daemon_path(), "--store", store], stderr=subprocess.PIPE) as daemon:
        try:
            if b"serving" not in (line := daemon.stderr.readline() if daemon.stderr else b""):
                raise RuntimeError(line.decode())
            yield
        finally:
            daemon.terminate()


def _detach_from_open() -> None:
    """Detaches the only LSM hook that open and close always pass. The next ascd reattaches it."""
    for link in Path("/sys/fs/bpf/asc").glob("*/*/link-on_open"):
        link.unlink()
    time.sleep(0.3)  # The kernel detaches the hook asynchronously.


def _measure(directory: Path) -> Iterator[Comparison]:
    def cost(name: str) -> float:
        return float(output_of("taskset", "-c", "1", directory / name, directory / "data/file"))

    def without_lsm(name: str) -> float:
        _detach_from_open()
        return cost(name)

    def with_lsm(name: str) -> float:
        with _daemon(directory / "store"):
            return cost(name)

    def beside_states(name: str) -> float:
        with (
            _daemon(directory / "store"),
            subprocess.Popen([directory / "states"], stdin=subprocess.PIPE),
        ):
            cost("states")
            figure = cost(name)
        for link in Path("/sys/fs/bpf/asc").glob("*/*/link-after_*"):
            link.unlink()
        time.sleep(2)
        return figure

    native = partial(without_lsm, "original")
    for subject, baseline, measured, rounds in (
        ("a pattern rule", native, partial(with_lsm, "path"), _ROUNDS),
        (
            "that rule against the tracer",
            partial(without_lsm, "path"),
            partial(with_lsm, "path"),
            _FEW_ROUNDS,
        ),
        ("a rule with a caller", native, partial(with_lsm, "caller"), _FEW_ROUNDS),
        ("an unconfined process", native, partial(with_lsm, "original"), _ROUNDS),
        ("the open-then-close rule", native, partial(beside_states, "states"), _FEW_ROUNDS),
        (
            "an unconfined process beside that rule",
            native,
            partial(beside_states, "original"),
            _FEW_ROUNDS,
        ),
    ):
        before, after = interleave(rounds, baseline, measured)
        yield Comparison(f"open and close, {subject}", "µs", before, after)


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("kernels", nargs=-1)
def run(kernels: tuple[str, ...]) -> None:
    """Print a table for each of Debian's KERNELS."""
    # The guest has its own /tmp but sees the checkout, so the files travel in an archive under
    # build/.
    with (
        temporary_workspace() as workspace,
        tempfile.NamedTemporaryFile(dir=CHECKOUT / "build") as archive,
    ):
        program = workspace.compile("open_close").rename(workspace.directory / "original")
        for name, (_, rules) in rule_variants(workspace).items():
            workspace.pair(program, name, rules)[1].rename(workspace.directory / name)
        with tarfile.open(archive.name, "w") as packed:
            packed.add(
                workspace.directory, filter=lambda entry: None if "/facts" in entry.name else entry
            )
        for kernel in kernels:
            click.echo(_HEADING.format(kernel))
            inside = [
                sys.executable,
                "-m",
                __spec__.name,
                "measure",
                archive.name,
                str(workspace.directory),
            ]
            guest = [sys.executable, "-m", "tests.system.guest", "--kernel", kernel, "--"]
            subprocess.run([*guest, "env", "ASC_BENCHMARK_GUEST=1", *inside], check=True)


@main.command(hidden=True)
@click.argument("archive")
@click.argument("directory", type=Path)
def measure(archive: str, directory: Path) -> None:
    if not os.environ.get("ASC_BENCHMARK_GUEST"):
        raise click.UsageError("this loads an LSM, so it runs only in the guest that `run` starts")
    subprocess.run(["tar", "-C", "/", "-xf", archive], check=True)
    for comparison in _measure(directory):
        click.echo(comparison.row())


if __name__ == "__main__":
    main()
