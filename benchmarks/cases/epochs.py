"""Measures the secret and taint checks, against their sequential mode and the original."""

import json
import os
import random
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.debian import debian_program
from benchmarks.harness.workspace import Workspace

_ROUNDS = 3
_PROJECTED_CORES = (4, 8, 16)
_QUERIES = """
create table words(word text); create index by_word on words(word);
insert into words select printf('%x', value * 7919 % 100003) from generate_series(1, 150000);
select count(distinct word), sum(length(word)) from words;
"""
# For each program, the input's size and the arguments. Each run takes about half a second, and
# writes only to files or just before it exits.
_RUNS = {
    "gzip": (6 << 20, ["-kf", "text"]),
    "bzip2": (5 << 20, ["-kf", "text"]),
    "xz": (2 << 20, ["-T1", "-2kf", "text"]),
    "sqlite3": (0, ["words.db", _QUERIES]),
    "perl": (8 << 20, ["-ne", "$n{$_}++ for split; END { print scalar keys %n }", "text"]),
}
_TAINT = "checks: [{check: taint}]\n"
_LOGGED = "checks: [{check: taint, log: always}]\n"
_SEQUENTIAL = "speculate: false"


@dataclass
class _Workload:
    workspace: Workspace
    name: str
    scale: float = 1
    figures: defaultdict[Path, list[dict[str, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def __post_init__(self) -> None:
        generator, size = random.Random(0), int(_RUNS[self.name][0] * self.scale)
        words = [generator.randbytes(generator.randint(1, 5)).hex() for _ in range(20_000)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        chosen = generator.choices(words, weights, k=size // 7)
        lines = (" ".join(chosen[at : at + 10]) for at in range(0, len(chosen), 10))
        (self.workspace.directory / "text").write_text("\n".join(lines))
        (self.workspace.directory / "token").write_bytes(generator.randbytes(16))

    def harden(self, rules: str) -> Path:
        return self.workspace.pair(debian_program(self.name), self.name, rules)[1]

    def start(self, program: Path) -> subprocess.Popen[bytes]:
        (self.workspace.directory / "words.db").unlink(missing_ok=True)
        command = [str(program), *_RUNS[self.name][1]]
        return subprocess.Popen(command, cwd=self.workspace.directory, stdout=subprocess.DEVNULL)

    def seconds(self, program: Path) -> float:
        (kept := Path(os.environ["ASC_HOME"], "epochs.jsonl")).write_text("")
        began = time.perf_counter()
        if (process := self.start(program)).wait():
            raise subprocess.CalledProcessError(process.returncode, program)
        seconds = time.perf_counter() - began
        for line in map(json.loads, kept.read_text().splitlines()):
            self.figures[program].append(line.pop("seconds") | line)
        return seconds

    def measure(self, *programs: Path) -> list[list[float]]:
        return interleave(_ROUNDS, *(partial(self.seconds, program) for program in programs))


def secret(workspace: Workspace) -> Iterator[Comparison]:
    check = f"checks: [{{check: secret, file: {workspace.directory}/token}}]\n"
    for name in _RUNS:
        workload = _Workload(workspace, name)
        hardened = workload.harden(check + _SEQUENTIAL), workload.harden(check + "workers: 2")
        native, sequential, parallel = workload.measure(debian_program(name), *hardened)
        yield Comparison(
            f"{name}, secret: sequential against the original", "s", native, sequential
        )
        yield Comparison(f"{name}, secret: sequential against parallel", "s", parallel, sequential)


def taint(workspace: Workspace) -> Iterator[Comparison]:
    for name in _RUNS:
        workload = _Workload(workspace, name)
        hardened = workload.harden(_TAINT + _SEQUENTIAL), workload.harden(_TAINT + "workers: 2")
        native, sequential, parallel = workload.measure(debian_program(name), *hardened)
        yield Comparison(f"{name}, taint: sequential against the original", "s", native, sequential)
        yield Comparison(f"{name}, taint: sequential against parallel", "s", parallel, sequential)


def _projected(figures: dict[str, float], cores: int) -> float:
    """Estimates the time on more cores. Neither the program nor the merging can be parallelised."""
    shared = (figures["program"] + figures["clones"]) / cores
    return max(shared, figures["program"], figures["merging"])


def taint_log(workspace: Workspace) -> Iterator[Comparison]:
    """Measures the Speck paper's method, in which every clone writes a log.

    The phases are timed with one worker, so that they don't disturb each other.
    """
    workload = _Workload(workspace, "bzip2", scale=0.75)
    rules = (_TAINT + _SEQUENTIAL, _LOGGED + "workers: 2", _LOGGED + "workers: 1")
    programs = [workload.harden(each) for each in rules]
    sequential, parallel, _ = workload.measure(*programs)
    runs = workload.figures[programs[-1]]

    def column(key: str, unit: float = 1) -> list[float]:
        return [run[key] / unit for run in runs]

    subject = "bzip2, `log: always`:"
    sizes = column("compressed_bytes", 1e6), column("log_bytes", 1e6)
    yield Comparison(f"{subject} the log against its summaries", "MB", *sizes)
    for phase in ("compressing", "merging"):
        yield Comparison(
            f"{subject} {phase} against all the clones' time", "s", column("clones"), column(phase)
        )
    yield Comparison(f"{subject} sequential against two cores", "s", parallel, sequential)
    for cores in _PROJECTED_CORES:
        projected = [_projected(run, cores) for run in runs]
        yield Comparison(
            f"{subject} sequential against {cores} cores, projected", "s", projected, sequential
        )


def _mebibytes_of_tree(pid: int) -> float:
    """Sums the PSS of the program, its clones and its tracer, so shared pages count once."""
    status = Path(f"/proc/{pid}/status").read_text()
    tracer = status.partition("TracerPid:")[2].split()[0]
    total = 0
    for each in (str(pid), tracer, *Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
        with suppress(OSError, IndexError):
            total += int(
                Path(f"/proc/{each}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]
            )
    return total / 1024


def _peak_memory(workload: _Workload, program: Path) -> float:
    peak, process = 0.0, workload.start(program)
    while process.poll() is None:
        peak = max(peak, _mebibytes_of_tree(process.pid))
        time.sleep(0.05)
    return peak


def memory(workspace: Workspace) -> Iterator[Comparison]:
    checks = f"checks: [{{check: taint}}, {{check: secret, file: {workspace.directory}/token}}]"
    peaks = []
    for scale in (1, 10):
        workload = _Workload(workspace, "gzip", scale)
        peaks += interleave(2, partial(_peak_memory, workload, workload.harden(checks)))
    yield Comparison(
        "gzip, both checks: peak memory of a run ten times as long", "MiB", peaks[0], peaks[1]
    )
