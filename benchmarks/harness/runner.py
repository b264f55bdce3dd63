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
        complaint = result.stderr.decode(errors="replace").strip()[-500:] or "no message"
        raise AscError(
            f"{subject} ended with status {result.returncode}: {complaint}",
            "mend that, or leave this benchmark out",
        )
    return result.stdout


@dataclass
class _Side:
    """Its directory holds bin, with the programs, and work, where the script runs."""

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
    def __init__(self, workspace: Workspace, benchmark: Benchmark, control: bool = False) -> None:
        """A control sets the originals against copies of themselves, to show the method's error."""
        self._benchmark, timer = benchmark, workspace.compile("time_tree")
        directory = Path(tempfile.mkdtemp(dir=workspace.directory))
        # The rivals' names are of one length, since the environment's size moves the stack.
        self._original, self._hardened, self._watched = sides = [
            _Side(benchmark, directory / name, timer)
            for name in ("original", "hardened", "watched")
        ]
        for side in sides:
            (side.directory / "bin").mkdir(parents=True)
        (inputs := directory / "inputs").mkdir()
        source, script = benchmark.file.parent, ["/bin/sh", "-ec", benchmark.prepare]
        _run(f"{benchmark.file}: `prepare`", script, inputs, SOURCE=str(source))
        for name in benchmark.programs:
            self._add(workspace, inputs / name, control)
        self._rehearse()

    def _add(self, workspace: Workspace, program: Path, control: bool) -> None:
        file, meta = self._benchmark.file, self._benchmark.meta
        if not program.is_file():
            raise AscError(
                f"{file}: there is no program {program.name}",
                "give its full path, or have `prepare` put it in the current directory",
            )
        original, hardened, watcher = (
            side.directory / "bin" / program.name
            for side in (self._original, self._hardened, self._watched)
        )
        shutil.copy(program, original)
        if control:
            shutil.copy(program, hardened)
        else:
            install = [
                *workspace.install_command(original, hardened),
                *(["--meta", meta] * bool(meta)),
            ]
            _run(f"{file}: asc-install", install, file.parent)
        mark = shlex.quote(str(self._watched.directory / f"{program.name}.used"))
        watcher.write_text(f'#!/bin/sh\n: >{mark}\nexec {shlex.quote(str(original))} "$@"\n')
        watcher.chmod(0o755)

    def _rehearse(self) -> None:
        """Warms the caches. A script that goes round PATH would show an overhead of nothing."""
        for side in (self._watched, self._hardened):
            side.reset()
            side.measure(elapsed=False)
        for name in (Path(program).name for program in self._benchmark.programs):
            if not (self._watched.directory / f"{name}.used").exists():
                raise AscError(
                    f"{self._benchmark.file}: `run` never starts {name} through PATH",
                    "call it by its name alone, or take it out of `programs`",
                )
        self._check_output(self._hardened)

    def _check_output(self, side: _Side) -> None:
        if side.output != self._watched.output:
            raise AscError(
                f"{side} prints something else than at first",
                "have it print only what is the same in each run",
            )

    def rounds(self, elapsed: bool = False, count: int = RUNS) -> list[list[float]]:
        """The original's and the hardened seconds, for each round."""
        sides, readings = (self._original, self._hardened), []
        measurements = [partial(side.measure, elapsed) for side in sides]
        for number in range(count):
            for side in sides[:: -1 if number % 2 else 1]:
                side.reset()
            readings.append(alternate(number, in_turn if elapsed else together, measurements))
            for side in sides:
                self._check_output(side)
        return readings
