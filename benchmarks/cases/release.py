"""Compares the tracer's path rule with that of the last release, which make builds in build/."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cases.micro import rule_variants
from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import core, make_site, nginx_arguments, run_wrk, throughput
from benchmarks.harness.workspace import CHECKOUT, Workspace, number_from

_RELEASE = CHECKOUT / "build/release"
_ROUNDS = 15


def _versions(workspace: Workspace, program: Path, rules: str) -> tuple[Path, Path, Path]:
    """Returns a plain copy, one that the release has hardened, and one that this version has."""
    original, current = workspace.pair(program, program.name, rules)
    directory = Path(tempfile.mkdtemp(dir=workspace.directory))
    released = directory / program.name
    (meta := directory / "meta.yaml").write_text(f"version: 1\n{rules}")
    # A program starts the tracer of its store, so the release needs its own.
    subprocess.run(
        [sys.executable, "-m", "asc", "install", "--meta", meta, "-o", released, original],
        cwd=_RELEASE,
        env={**os.environ, "ASC_HOME": str(directory / "store")},
        check=True,
        capture_output=True,
    )
    return original, released, current


def opens(workspace: Workspace) -> Iterator[Comparison]:
    """Each figure is the time that the rule adds to the original's."""
    _, rules = rule_variants(workspace)["path"]
    data = workspace.directory / "data"
    (data / "link").symlink_to("file")
    programs = _versions(workspace, workspace.compile("open_close"), rules)

    def compare(name: str, *arguments: str | Path, prefix: tuple[str, ...] = ()) -> Comparison:
        runs = (partial(number_from, *prefix, program, *arguments) for program in programs)
        original, *hardened = interleave(_ROUNDS, *runs)
        released, current = (
            [time - plain for time, plain in zip(times, original, strict=True)]
            for times in hardened
        )
        return Comparison(f"added to an open and close, {name}", "µs", released, current)

    yield compare("an absolute path", data / "file")
    yield compare("the same on one core", data / "file", prefix=("taskset", "-c", core(0)))
    yield compare("the same with two threads", "-t", data / "file")
    yield compare("a relative path", "-c", data, "file")
    yield compare("a dirfd", "-d", data, "file")
    yield compare("a dirfd with two threads", "-t", "-d", data, "file")
    yield compare("a symlink", data / "link")
    yield compare("a missing file", "-m", data / "missing")


def nginx(workspace: Workspace) -> Iterator[Comparison]:
    arguments = partial(
        nginx_arguments, workspace.directory, root="site", workers=1, access_log="off"
    )
    _, *programs = _versions(workspace, debian_program("nginx"), make_site(workspace))
    runs = (partial(throughput, program, arguments, run_wrk) for program in programs)
    released, current = interleave(_ROUNDS, *runs)
    yield Comparison("nginx under wrk, `paths: exact`", "req/s", released, current)
