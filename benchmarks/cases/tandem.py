"""Measures tandem execution and recording against a native run, as in the Tachyon paper."""

import os
import random
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port, lighttpd_arguments, run_wrk, serving
from benchmarks.harness.workspace import Workspace, output_of

_ASC = Path(sys.executable).with_name("asc")
_ROUNDS = 7
_PRIMES = """
my ($last, $gap) = (2, 0);
NUMBER: for my $n (3 .. 1_500_000) {
    for (my $d = 2; $d * $d <= $n; $d++) { next NUMBER unless $n % $d }
    ($gap = $n - $last, print "$last $gap\\n") if $n - $last > $gap;
    $last = $n;
}"""

_Command = Sequence[str | Path]


def _in_tandem(command: _Command) -> _Command:
    return [_ASC, "tandem", command[0], command[0], "--", *command[1:]]


def _seconds(command: _Command, output: Path) -> float:
    with output.open("wb") as file:
        start = time.perf_counter()
        subprocess.run(command, stdout=file, check=True)
        return time.perf_counter() - start


def _run_ab(port: int) -> float:
    """Applies the paper's load: two clients, and a new connection for each request."""
    report = output_of("ab", "-q", "-n", "3000", "-c", "2", f"http://127.0.0.1:{port}/")
    return float(re.findall(r"Requests per second:\s*([\d.]+)", report)[0])


def _requests(directory: Path, load: Callable[[int], float], is_native: bool) -> float:
    port = free_port()
    command: _Command = [debian_program("lighttpd"), *lighttpd_arguments(directory, port)]
    with serving(
        command if is_native else _in_tandem(command), port, stderr=subprocess.DEVNULL
    ) as server:
        microseconds = 1e6 / load(port)
    if not is_native and server.returncode:
        raise RuntimeError("lighttpd has deviated from itself")
    return microseconds


def comparisons(workspace: Workspace) -> Iterator[Comparison]:
    def compare(subject: str, baseline: _Command, measured: _Command) -> Comparison:
        runs = (
            partial(_seconds, command, workspace.directory / "output")
            for command in (baseline, measured)
        )
        first, second = interleave(_ROUNDS, *runs)
        return Comparison(subject, "s", first, second)

    (noise := workspace.directory / "noise").write_bytes(random.Random(0).randbytes(32 << 20))
    primes: _Command = [debian_program("perl"), "-e", _PRIMES]
    gzip: _Command = [debian_program("gzip"), "-c", noise]
    yield compare("Prime gaps in Perl, in tandem", primes, _in_tandem(primes))
    yield compare("gzip on 32 MiB of noise, in tandem", gzip, _in_tandem(gzip))

    (workspace.directory / "index.html").write_bytes(os.urandom(4096))
    for name, load in (("ab", _run_ab), ("wrk", run_wrk)):
        runs = (
            partial(_requests, workspace.directory, load, is_native) for is_native in (True, False)
        )
        native, tandem = interleave(_ROUNDS, *runs)
        yield Comparison(f"A request from {name} to lighttpd, in tandem", "µs", native, tandem)

    listing: _Command = [debian_program("ls"), "-lR", "/usr/include", "/usr/lib/x86_64-linux-gnu"]
    trace = workspace.directory / "trace"
    for name, command in (("ls -lR", listing), ("gzip", gzip)):
        strace: _Command = [debian_program("strace"), "-f", "-o", trace, *command]
        record: _Command = [_ASC, "record", "-o", trace, "--", *command]
        yield compare(f"Recording {name}, against strace -f -o", strace, record)
