"""Measures scans: postmark with a scan at each close, as in the Speck paper, and many threads."""

import random
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness.clamd import clamd
from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.debian import debian_program
from benchmarks.harness.workspace import Workspace

_SIGNATURES = 148_000
_ROUNDS = 7
_UNIT = "per s"


def _signatures() -> dict[str, bytes]:
    generator = random.Random(0)
    return {
        f"Generated_{n}": generator.randbytes(generator.randint(16, 64)) for n in range(_SIGNATURES)
    }


def _compile_for_yara(directory: Path, signatures: dict[str, bytes]) -> None:
    rules = (
        f"rule {name} {{ strings: $a = {{ {content.hex(' ')} }} condition: $a }}\n"
        for name, content in signatures.items()
    )
    (directory / "rules.yar").write_text("".join(rules))
    subprocess.run(["yarac", "-w", "rules.yar", "rules.yarc"], cwd=directory, check=True)


def _throughput(program: Path, spool: Path, transactions: int) -> float:
    """Returns transactions per second. postmark's own clock is too coarse, at whole seconds."""
    script = f"set location {spool}\nset transactions {transactions}\nrun\nquit\n"
    start = time.perf_counter()
    subprocess.run([program], input=script, text=True, stdout=subprocess.DEVNULL, check=True)
    return transactions / (time.perf_counter() - start)


def postmark(workspace: Workspace) -> Iterator[Comparison]:
    (spool := workspace.directory / "spool").mkdir()

    def measure(check: str, transactions: int) -> list[list[float]]:
        """Returns the results of the original, the sequential run and the speculative run."""
        checks = f'checks: [{{check: {check}, when: close, path: "{spool}/**"}}]\n'
        (original, sequential), (_, speculative) = (
            workspace.pair(debian_program("postmark"), "postmark", checks + pace)
            for pace in ("speculate: false\nworkers: 1", "workers: 2")
        )
        programs = (original, sequential, speculative)
        return interleave(
            _ROUNDS, *(partial(_throughput, p, spool, transactions) for p in programs)
        )

    def compare(scanner: str, check: str) -> Comparison:
        _, sequential, speculative = measure(check, 1000)
        subject = f"postmark under {scanner}, two workers against sequential"
        return Comparison(subject, _UNIT, sequential, speculative)

    signatures = _signatures()
    _compile_for_yara(workspace.directory, signatures)
    yield compare("YARA", f"yara, rules: {workspace.directory}/rules.yarc")
    with clamd(workspace.directory / "clamd", signatures):
        yield compare("clamd", f"clamd, socket: {workspace.directory}/clamd/socket")

    original, *both = measure(f"command, run: {workspace.compile('empty_check')}", 10_000)
    for pace, measured in zip(("sequential", "two workers"), both, strict=True):
        subject = f"postmark with an empty check, {pace}, against the original"
        yield Comparison(subject, _UNIT, original, measured)


def _milliseconds(program: Path, spool: Path, count: int, use: str) -> float:
    start = time.perf_counter()
    subprocess.run([program, str(count), use], cwd=spool, check=True)
    return 1000 * (time.perf_counter() - start)


def threads(workspace: Workspace) -> Iterator[Comparison]:
    """The baseline is audit mode, which runs the tracer without any checks."""
    (spool := workspace.directory / "spool").mkdir()
    program = workspace.compile("many_threads")
    check = f'{{check: command, run: {workspace.compile("empty_check")}, path: "{spool}/*"}}'
    traced = workspace.harden(program, "--mode", "audit")
    _, checked = workspace.pair(program, program.name, f"checks: [{check}]")
    for count in (800, 3000):
        for use in ("write", "read"):
            runs = (partial(_milliseconds, p, spool, count, use) for p in (traced, checked))
            subject = f"{count:,} threads {use} a file each, against the plain tracer"
            baseline, measured = interleave(_ROUNDS, *runs)
            yield Comparison(subject, "ms", baseline, measured)
