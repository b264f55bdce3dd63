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
    """Runs asc's own copy of the verifier.

    A store's copy could be any program, since an untrusted file can name any directory as its
    store.
    """
    command = [verifier_path(), *arguments]
    return subprocess.run(
        command, capture_output=True, text=True, check=False, env={}, pass_fds=pass_fds
    )


def check_seal(file: Path | StagedFile, name: Path) -> None:
    """Checks a hardened file as its next start will. Error messages call the file `name`."""
    path, descriptors = (file, []) if isinstance(file, Path) else (file.path, [file.descriptor])
    if (check := run_verifier("check", path.absolute(), pass_fds=descriptors)).returncode:
        error = AscError.from_message(check.stderr)
        raise AscError(f"{name}: {error.cause}", error.remedy)


def recover(store: Path) -> tuple[list[str], AscError | None]:
    """Rolls back the undo logs of killed tracers. Returns what was undone, and any error."""
    environment = {
        name: os.environ[name] for name in ("HOME", "XDG_STATE_HOME") if name in os.environ
    }
    command: list[str | Path] = [tracer_path(), "recover", store]
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    return done.stdout.splitlines(), AscError.from_message(done.stderr) if done.returncode else None
