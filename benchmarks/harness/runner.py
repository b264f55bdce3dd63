"""Hardens one benchmark's programs, and times its script with them and with the originals."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.harness.overhead import RUNS
from benchmarks.harness.rounds import alternate, in_turn, reload, together
from benchmarks.harness.suite import Benchmark
from benchmarks.harness.workspace import Workspace
from policygen.errors import AscError


def _run(subject: str, command: Sequence[str | Path], directory: Path, **variables: str) -> bytes:
    result = subprocess.run(
        command,
        cwd=directory,
        env=os.environ | {"LC_ALL": "C.UTF-8"} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if result.returncode:
        message = result.stderr.decode(errors="replace").strip()[-500:] or "no message"
        raise AscError(
            f"{subject} ended with status {result.returncode}: {message}",
            "fix that, or leave this benchmark out",
        )
    return result.stdout


@dataclass
class _Side:
    """One set of programs. Its directory has bin/ with them, and work/, where the script runs."""

    benchmark: Benchmark
    directory: Path
    timer: Path
    output: bytes = b""

    def __str__(self) -> str:
        kind = "hardened" if self.directory.name == "hardened" else "original"
        return f"{self.benchmark.file}: `run`, with the {kind} programs,"

    def reset(self) -> None:
        shutil.rmtree(self.directory / "work", ignore_errors=True)
        shutil.copytree(self.directory.parent / "inputs", self.directory / "work", symlinks=True)
        for program in (self.directory / "bin").iterdir():
            reload(program)

    def measure(self, elapsed: bool) -> float:
        report = self.directory / "seconds"
        self.output = _run(
            str(self),
            [self.timer, report, "/bin/sh", "-ec", self.benchmark.run],
            self.directory / "work",
            PATH=f"{self.directory / 'bin'}:{os.environ['PATH']}",
            SOURCE=str(self.benchmark.file.parent),
        )
        processor_seconds, elapsed_seconds = map(float, report.read_text().split())
        return elapsed_seconds if elapsed else processor_seconds


class Runner:
    """Times one benchmark.

    Besides the original and the hardened programs, it makes wrapper scripts that note whether they
    were run.
    """

    def __init__(self, workspace: Workspace, benchmark: Benchmark, control: bool = False) -> None:
        """With `control`, both sides are the originals, which shows the method's own error."""
        self._benchmark, timer = benchmark, workspace.compile("time_tree")
        directory = Path(tempfile.mkdtemp(dir=workspace.directory))
        # "original" and "hardened" have the same length, because the size of the environment
        # affects the stack's alignment.
        self._original, self._hardened, self._wrapped = sides = [
            _Side(benchmark, directory / name, timer)
            for name in ("original", "hardened", "wrapped")
        ]
        for side in sides:
            (side.directory / "bin").mkdir(parents=True)
        (inputs := directory / "inputs").mkdir()
        source, script = benchmark.file.parent, ["/bin/sh", "-ec", benchmark.prepare]
        _run(f"{benchmark.file}: `prepare`", script, inputs, SOURCE=str(source))
        for name in benchmark.programs:
            self._add(workspace, inputs / name, control)
        self._dry_run()

    def _add(self, workspace: Workspace, program: Path, control: bool) -> None:
        file, meta = self._benchmark.file, self._benchmark.meta
        if not program.is_file():
            raise AscError(
                f"{file}: there is no program {program.name}",
                "give its full path, or have `prepare` put it in the current directory",
            )
        original, hardened, wrapper = (
            side.directory / "bin" / program.name
            for side in (self._original, self._hardened, self._wrapped)
        )
        shutil.copy(program, original)
        if control:
            shutil.copy(program, hardened)
        else:
            install = [
                *workspace.install_command(original, hardened),
                *(["--meta", meta] if meta else []),
            ]
            _run(f"{file}: asc-install", install, file.parent)
        mark = shlex.quote(str(self._wrapped.directory / f"{program.name}.used"))
        wrapper.write_text(f'#!/bin/sh\n: >{mark}\nexec {shlex.quote(str(original))} "$@"\n')
        wrapper.chmod(0o755)

    def _dry_run(self) -> None:
        """Warms the caches, and checks that the script finds each program through PATH.

        A script that bypassed PATH would run the originals on both sides, and show no overhead.
        """
        for side in (self._wrapped, self._hardened):
            side.reset()
            side.measure(elapsed=False)
        for name in (Path(program).name for program in self._benchmark.programs):
            if not (self._wrapped.directory / f"{name}.used").exists():
                raise AscError(
                    f"{self._benchmark.file}: `run` never starts {name} through PATH",
                    "call it by its name alone, or take it out of `programs`",
                )
        self._check_output(self._hardened)

    def _check_output(self, side: _Side) -> None:
        if side.output != self._wrapped.output:
            raise AscError(
                f"{side} prints something else than at first",
                "have it print only what is the same in each run",
            )

    def rounds(self, elapsed: bool = False, count: int = RUNS) -> list[list[float]]:
        """Returns the seconds of the original and of the hardened side, for each round."""
        sides, readings = (self._original, self._hardened), []
        measurements = [partial(side.measure, elapsed) for side in sides]
        for number in range(count):
            for side in sides[:: -1 if number % 2 else 1]:
                side.reset()
            readings.append(alternate(number, in_turn if elapsed else together, measurements))
            for side in sides:
                self._check_output(side)
        return readings
