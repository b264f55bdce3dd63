"""Compiles and hardens programs in a temporary directory with its own store."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PROGRAMS = CHECKOUT / "benchmarks/programs"
SUITES = CHECKOUT / "benchmarks/suites"


@dataclass(frozen=True)
class Workspace:
    directory: Path

    def install_command(self, program: Path, output: Path) -> list[str | Path]:
        return [Path(sys.executable).with_name("asc-install"), "--json", "-o", output, program]

    def pair(self, program: Path, name: str, rules: str = "") -> tuple[Path, Path]:
        """Returns a copy and a hardened copy, with the same name and on the same file system."""
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        original, hardened = (directory / kind / name for kind in ("original", "hardened"))
        (meta := directory / "meta.yaml").write_text(f"version: 1\n{rules}")
        for path in (original, hardened):
            path.parent.mkdir(exist_ok=True)
        shutil.copy(program, original)
        command = [*self.install_command(original, hardened), "--meta", meta]
        subprocess.run(command, check=True, capture_output=True)
        return original, hardened

    def harden(self, program: Path, *options: str) -> Path:
        output = Path(tempfile.mkdtemp(dir=self.directory)) / program.name
        command = [*self.install_command(program, output), *options]
        subprocess.run(command, check=True, capture_output=True)
        return output

    def compile(self, name: str, *flags: str) -> Path:
        output = self.directory / name
        subprocess.run(["cc", "-O2", "-o", output, PROGRAMS / f"{name}.c", *flags], check=True)
        return output


@contextmanager
def temporary_workspace() -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="asc-") as name:
        directory = Path(name)
        directory.chmod(0o755)
        os.environ["ASC_HOME"] = str(directory / "store")
        yield Workspace(directory)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def number_from(*command: str | Path) -> float:
    return float(output_of(*command))
