"""A temporary folder with a store of its own, and ways to compare two things in it."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).parent
_UNPACKED = SOURCES.parent / "build/debian"


def debian_program(name: str) -> Path:
    """From the packages that `make` unpacks, or else from the system."""
    folders = ("usr/sbin", "usr/bin", "bin")
    search = os.pathsep.join(str(root / f) for root in (_UNPACKED, Path("/")) for f in folders)
    # The server is this file under another name, and its own package would start a service.
    found = shutil.which("redis-check-rdb" if name == "redis-server" else name, path=search)
    if not found:
        raise FileNotFoundError(f"{name} is not installed")
    return Path(found)


@dataclass(frozen=True)
class Workshop:
    folder: Path

    def install_command(self, program: Path, output: Path) -> list[str | Path]:
        return [Path(sys.executable).with_name("asc-install"), "--json", "-o", output, program]

    def pair(self, program: Path, name: str, rules: str = "") -> tuple[Path, Path]:
        """The original and the hardened program, under one name on one file system."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        original, hardened = (folder / kind / name for kind in ("original", "hardened"))
        (meta := folder / "meta.yaml").write_text(f"version: 1\n{rules}")
        for path in (original, hardened):
            path.parent.mkdir(exist_ok=True)
        shutil.copy(program, original)
        command = [*self.install_command(original, hardened), "--meta", meta]
        subprocess.run(command, check=True, capture_output=True)
        return original, hardened

    def harden(self, program: Path, *options: str) -> Path:
        output = Path(tempfile.mkdtemp(dir=self.folder)) / program.name
        command = [*self.install_command(program, output), *options]
        subprocess.run(command, check=True, capture_output=True)
        return output

    def compile(self, name: str, *flags: str) -> Path:
        output = self.folder / name
        subprocess.run(["cc", "-O2", "-o", output, SOURCES / f"{name}.c", *flags], check=True)
        return output


@contextmanager
def workshop() -> Iterator[Workshop]:
    with tempfile.TemporaryDirectory(prefix="asc-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        os.environ["ASC_HOME"] = str(folder / "store")
        yield Workshop(folder)


@dataclass(frozen=True)
class Comparison:
    subject: str
    unit: str
    baseline: list[float]
    measured: list[float]

    def row(self) -> str:
        """Neighbouring runs share the machine's mood, so ratios are taken pair by pair."""
        ratios = [m / b for b, m in zip(self.baseline, self.measured, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        values = (
            f"{statistics.median(v):,.{0 if v[0] > 99 else 2}f} {self.unit}"
            for v in (self.baseline, self.measured)
        )
        cells = [self.subject, *values, f"{middle:.2f}", f"{low:.2f} to {high:.2f}"]
        return f"| {' | '.join(cells)} |"


def interleave(rounds: int, *measurements: Callable[[], float]) -> list[list[float]]:
    """Each round reverses the order, so that no side always runs on a warmer machine."""
    results: list[list[float]] = [[] for _ in measurements]
    order = list(enumerate(measurements))
    for _ in range(rounds):
        for index, measure in order:
            results[index].append(measure())
        order.reverse()
    return results


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def number_from(*command: str | Path) -> float:
    return float(output_of(*command))
