"""Measures and predicts SQLite's slowdown for each number of resident pages."""

import hashlib
import json
import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from asc.model.host import measure_fault_seconds
from asc.model.paging import slowdown
from asc.model.reference_log import count_faults
from benchmarks.harness.workspace import CHECKOUT, SUITES, Workspace, number_from

LIMITS = (4, 8, 16, 24, 32, 36, 40, 48, 64, 80, 96, 128, 160, 256)
# The model's error is reported for measured slowdowns in this range.
_CHECKED_SLOWDOWNS = (1.2, 20)
HEADER = "| N | Faults | Predicted | Measured | Quartiles | Error |\n|--:|--:|--:|--:|---|--:|"
_ROUNDS = 15
# A run with more faults takes seconds and averages out its own noise, so it isn't repeated.
_MAX_FAULTS_TO_REPEAT = 30_000
_COUNTS = CHECKOUT / "build/faults"


@dataclass(frozen=True)
class Point:
    limit: int
    faults: int
    predicted: float
    measured: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.measured)

    @property
    def error(self) -> float:
        return self.predicted / self.median - 1

    def row(self) -> str:
        spread = "one run"
        if len(self.measured) > 1:
            low, _, high = statistics.quantiles(self.measured, n=4, method="inclusive")
            spread = f"{low:.2f} to {high:.2f}"
        slowdowns = (f"{value:,.{2 * (value < 100)}f}" for value in (self.predicted, self.median))
        cells = [str(self.limit), f"{self.faults:,}", *slowdowns, spread, f"{self.error:+.0%}"]
        return f"| {' | '.join(cells)} |"


@dataclass(frozen=True)
class Curve:
    title: str
    native_seconds: float
    fault_seconds: float
    points: list[Point]

    def lines(self) -> Iterator[str]:
        yield (
            f"{self.title}: {1e3 * self.native_seconds:.1f} ms without encryption, and "
            f"{1e6 * self.fault_seconds:.1f} µs for a fault in the model"
        )
        yield from ("", HEADER, *(point.row() for point in self.points), "")
        low, high = _CHECKED_SLOWDOWNS
        if errors := [abs(point.error) for point in self.points if low <= point.median <= high]:
            yield f"Largest error from {low} to {high} times: {max(errors):.0%}"


def _faults(program: Path, script: str) -> dict[int, int]:
    """Counts the faults for each limit. lackey takes minutes, so the counts are cached."""
    run = hashlib.blake2b(program.read_bytes() + f"{script}{LIMITS}".encode(), digest_size=16)
    if not (kept := _COUNTS / f"{run.hexdigest()}.json").exists():
        lackey = 'exec valgrind --tool=lackey --trace-mem=yes --log-fd=3 "$@" 3>&1 >/dev/null'
        command = ["/bin/sh", "-c", lackey, "-", str(program), script]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as valgrind:
            assert valgrind.stdout
            counts = count_faults(valgrind.stdout, program, LIMITS)
        if valgrind.returncode:
            raise subprocess.CalledProcessError(valgrind.returncode, command)
        _COUNTS.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(counts))
    return {int(limit): count for limit, count in json.loads(kept.read_text()).items()}


@contextmanager
def _pinned_to(cores: set[int]) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _curve(
    title: str, hardened: Path, paged: dict[int, Path], faults: dict[int, int], script: str
) -> Curve:
    """Measures one curve. The model's inputs come from each round, but never from a paged run."""
    natives, costs = [], []
    ratios: dict[int, list[float]] = {limit: [] for limit in LIMITS}
    repeated = [limit for limit in LIMITS if faults[limit] <= _MAX_FAULTS_TO_REPEAT]
    for _ in range(_ROUNDS):
        for limit in repeated:
            natives.append(number_from(hardened, script))
            ratios[limit].append(number_from(paged[limit], script) / natives[-1])
        costs.append(measure_fault_seconds())
    native, cost = statistics.median(natives), statistics.median(costs)
    for limit in (limit for limit in LIMITS if limit not in repeated):
        ratios[limit].append(number_from(paged[limit], script) / native)
    points = [Point(n, faults[n], slowdown(faults[n], native, cost), ratios[n]) for n in LIMITS]
    return Curve(title, native, cost, points)


def curves(workspace: Workspace, program: Path) -> Iterator[Curve]:
    script = (SUITES / "few-orders.sql").read_text()
    faults, hardened = _faults(program, script), workspace.harden(program)
    paged = {n: workspace.harden(program, "--encrypt", "--resident-pages", str(n)) for n in LIMITS}
    cores = os.sched_getaffinity(0)
    for title, allowed in (("On any core", cores), ("With the pager on its core", {max(cores)})):
        with _pinned_to(allowed):
            yield _curve(title, hardened, paged, faults, script)


def draw(found: list[Curve], output: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, len(found), sharey=True, squeeze=False)[0]
    for panel, curve in zip(panels, found, strict=True):
        panel.axhspan(*_CHECKED_SLOWDOWNS, color="#f0f0f0")
        panel.loglog(LIMITS, [p.predicted for p in curve.points], color="#7fa6c9", label="model")
        panel.loglog(
            LIMITS, [p.median for p in curve.points], "o", color="#a33b0b", label="measured"
        )
        ticks = [limit for limit in LIMITS if limit.bit_count() == 1]
        panel.set_xticks(ticks, map(str, ticks))
        panel.minorticks_off()
        panel.set_title(curve.title, loc="left")
        panel.set_xlabel("resident pages")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("SQLite's time, over that without encryption")
    panels[-1].legend(frameon=False)
    output.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(output)
