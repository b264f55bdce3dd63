"""Repeats the Authenticated System Calls paper's tables 4 and 6, and its Andrew benchmark."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness.overhead import RUNS, Overhead
from benchmarks.harness.rounds import alternate, reload, together
from benchmarks.harness.runner import Runner
from benchmarks.harness.suite import read_suite
from benchmarks.harness.workspace import SUITES, Workspace, number_from

# The counts make each run last about a fifth of a second.
_CALLS = {
    "getpid": ("getpid", 600_000),
    "gettimeofday": ("gettimeofday", 500_000),
    "gettimeofday through the vDSO": ("vdso", 4_000_000),
    "read of 4 KiB": ("read", 250_000),
    "write of 4 KiB": ("write", 100_000),
    "brk": ("brk", 500_000),
}


def table4(workspace: Workspace) -> Iterator[Overhead]:
    original, hardened = workspace.pair(workspace.compile("one_call"), "one_call")

    def compare(subject: str, contender: list[Path], call: str, count: int) -> Overhead:
        runs = [partial(number_from, *start, call, str(count)) for start in ([original], contender)]
        rounds = []
        for number in range(RUNS):
            reload(original)
            reload(hardened)
            rounds.append(alternate(number, together, runs))
        return Overhead.of(subject, "ns", rounds)

    for subject, (call, count) in _CALLS.items():
        yield compare(subject, [hardened], call, count)
    minimal = [workspace.compile("minimal_filter"), original]
    yield compare("getpid under a filter of two instructions", minimal, *_CALLS["getpid"])


def table6(workspace: Workspace) -> Iterator[Overhead]:
    rows = []
    for suite, subject in (
        ("spec-style", "mean of the SPEC-style programs"),
        ("call-heavy", "mean of all"),
    ):
        for benchmark in read_suite(SUITES / suite):
            rounds = Runner(workspace, benchmark).rounds()
            rows.append(Overhead.of(benchmark.name, "s", rounds))
            yield rows[-1]
        yield Overhead.mean_of(rows, subject)


def andrew(workspace: Workspace) -> Iterator[Overhead]:
    for name, files in (("large", "1 MiB"), ("tiny", "1 KiB")):
        runner = Runner(workspace, read_suite(SUITES / "andrew", [name])[0])
        for clock, elapsed in (("processor time", False), ("elapsed time", True)):
            yield Overhead.of(f"files of {files}, {clock}", "s", runner.rounds(elapsed))
