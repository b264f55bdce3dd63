"""Runs asc-verifier to check a seal, and asc-tracer to recover an undo log."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from asc.store.atomic_files import StagedFile
from policygen.errors import AscError
from rewriter.native import tracer_path, verifier_path


def run_verifier(
    *arguments: str | Path, pass_fds: Collection[int] = ()
) -> subprocess.CompletedProcess[str]:
    """The package's own copy: a store's could be anything, if a stranger's file names it."""
    command = [verifier_path(), *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, env={}, pass_fds=pass_fds
    )


def check_seal(file: Path | StagedFile, name: Path) -> None:
    """Checks a hardened file as its next start will. `name` is what to call it."""
    path, descriptors = (file, []) if isinstance(file, Path) else (file.path, [file.descriptor])
    if (check := run_verifier("check", path.absolute(), pass_fds=descriptors)).returncode:
        error = AscError.from_message(check.stderr)
        raise AscError(f"{name}: {error.cause}", error.remedy)


def recover(store: Path) -> tuple[list[str], AscError | None]:
    """Rolls back what killed tracers have left. Returns what was undone, and any failure."""
    places = {name: os.environ[name] for name in ("HOME", "XDG_STATE_HOME") if name in os.environ}
    command: list[str | Path] = [tracer_path(), "recover", store]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=places)
    return done.stdout.splitlines(), AscError.from_message(done.stderr) if done.returncode else None
