"""Runs asc-verifier's own commands, which check a seal and recover an undo log."""

import os
import subprocess
from collections.abc import Collection
from pathlib import Path

from asc.store.atomic_files import StagedFile
from policygen.errors import AscError
from rewriter.native import verifier_path


def run_verifier(
    *arguments: str | Path, env: dict[str, str] | None = None, pass_fds: Collection[int] = ()
) -> subprocess.CompletedProcess[str]:
    """The package's own copy: a store's could be anything, if a stranger's file names it."""
    return subprocess.run(
        [verifier_path(), *arguments],
        capture_output=True,
        text=True,
        check=False,
        env=env or {},
        pass_fds=pass_fds,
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
    done = run_verifier("recover", store, env=places)
    return done.stdout.splitlines(), AscError.from_message(done.stderr) if done.returncode else None
