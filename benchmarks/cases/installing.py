"""Measures installs, against `objdump -d` of the program and its libraries."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from asc.store.store import Store
from benchmarks.harness.comparison import Comparison
from benchmarks.harness.debian import debian_program
from benchmarks.harness.workspace import Workspace, output_of
from policygen.elf.file import read_elf
from policygen.facts.cache import FactCache

_ROUNDS = 5


def _run(command: Sequence[str | Path]) -> tuple[float, float]:
    """Returns the command's seconds and its peak memory in megabytes."""
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1024


def installs(workspace: Workspace) -> Iterator[Comparison]:
    cache = Store.default().facts
    for name in ("gzip", "nginx", "redis-server"):
        program = debian_program(name)
        libraries = re.findall(r"/\S+", output_of("ldd", program))
        command = workspace.install_command(program, workspace.directory / "installed")
        objdump, cold, warm = [], [], []
        for _ in range(_ROUNDS):
            objdump.append(_run(["objdump", "-d", program, *libraries]))
            shutil.rmtree(cache, ignore_errors=True)
            cold.append(_run(command))
            FactCache(cache).entry_for(read_elf(program)).unlink()
            warm.append(_run(command))

        baseline = [seconds for seconds, _ in objdump]
        yield Comparison(f"install {name}, cold", "s", baseline, [s for s, _ in cold])
        yield Comparison(f"install {name}, libraries cached", "s", baseline, [s for s, _ in warm])
        if name == "redis-server":
            peaks = ([megabytes for _, megabytes in runs] for runs in (objdump, cold))
            yield Comparison(f"install {name}, peak memory", "MB", next(peaks), next(peaks))


def _code_megabytes(program: Path) -> float:
    files = (program, *map(Path, re.findall(r"/\S+", output_of("ldd", program))))
    return sum(len(code) for file in files for code in read_elf(file).code_ranges) / 2**20


def scaling(workspace: Workspace) -> Iterator[Comparison]:
    """Compares cold installs of a small program and of the compiler, each with its libraries."""
    small, large = debian_program("ls"), Path(output_of("gcc", "-print-prog-name=cc1").strip())
    runs: dict[Path, list[tuple[float, float]]] = {small: [], large: []}
    for program in [small, large, large, small]:
        shutil.rmtree(Store.default().facts, ignore_errors=True)
        runs[program].append(
            _run(workspace.install_command(program, workspace.directory / "installed"))
        )
    subject = f"{large.name} against {small.name}, with {{:.1f}} times the code"
    subject = subject.format(_code_megabytes(large) / _code_megabytes(small))
    for index, unit in enumerate(("s", "MB")):
        before, after = ([run[index] for run in runs[program]] for program in (small, large))
        yield Comparison(f"install {subject}", unit, before, after)
