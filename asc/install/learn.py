"""Runs a program unconfined, and writes what it has used into a meta-policy."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

from asc.install.dry_run import dry_run
from asc.install.supervise import run_until_all_exit
from asc.store.atomic_files import numbered_name, replace_file
from asc.store.file_metadata import rewrite_text
from asc.store.log import events_in
from asc.store.store import Store
from policygen.errors import AscError, Warn
from policygen.learning.observations import Run, read_run
from policygen.learning.update import learn_from
from policygen.metapolicy.document import Document
from policygen.metapolicy.holes import Hole
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy, shipped_policy
from policygen.phrases import ending
from policygen.program.modules import Progress

# This opens a progress display, and yields a function to call with each file that is analysed.
ShowProgress: TypeAlias = Callable[[], AbstractContextManager[Progress]]

_NOT_ADMITTED = 126
_NEW_FILE = """\
version: 1
require:
  open: [path]
  exec: [path]
  connect: [address]
  bind: [address]
"""


def _read(path: Path) -> Document:
    if shipped := shipped_policy(path):
        raise AscError(f"`{path}` means a shipped meta-policy", f"learn into a copy of {shipped}")
    return Document(path) if os.path.lexists(path) else Document(path, _NEW_FILE)


def _find_program(name: str) -> Path:
    if found := name if "/" in name else shutil.which(name):
        return Path(found)
    raise AscError(f"there is no {name} on the PATH", "give the program's path")


def _observe(
    meta: MetaPolicy,
    arguments: Sequence[str],
    open_store: Callable[[], Store],
    show_progress: ShowProgress,
    warn: Warn,
) -> tuple[Run, list[Hole]]:
    """Runs the command in a dry run, and returns what it used and the meta-policy's holes."""
    program = _find_program(arguments[0])
    with ExitStack() as stack:
        with show_progress() as progress:
            copy = stack.enter_context(dry_run(program, meta, open_store(), progress))
        pid, status = run_until_all_exit(copy.executable, arguments)
        if status == _NOT_ADMITTED and not copy.log.exists():
            raise AscError(
                f"{program} didn't start, so nothing was learned", "see its message above"
            )
        if status:
            warn(f"{program.name} ended with {ending(status)}; what it did until then is learned")

        # The copy's accesses to its own file become accesses to the real program.
        real = {str(copy.executable.resolve()): str(program.resolve())}
        events = (
            {**e, "target": real.get(str(e["target"]), e["target"])}
            for e in events_in(copy.log, warn)
        )
        name_at = cache(partial(copy.compilation.callers.name_at, origins=copy.compilation.origins))
        run = read_run(events, meta.restricted_families, meta.needs_caller, name_at)
    run.pids.add(pid)
    # The last field of /proc/loadavg is the most recently assigned process id.
    run.ids = range(pid, int(Path("/proc/loadavg").read_text().split()[-1]) + 1)
    return run, copy.compilation.holes


def _save(path: Path, text: str) -> None:
    """Writes the meta-policy, unless the new text wouldn't parse.

    That text goes to a spare file.
    """
    try:
        parse_meta_policy(Document(path, text), may_have_holes=True)
    except AscError as error:
        spare = path.with_name(f"{path.name}.learned")
        spare = numbered_name(spare) if os.path.lexists(spare) else spare
        replace_file(spare, text.encode(), 0o600)
        remedy = f"{path} is unchanged, and the new text is in {spare}"
        raise AscError(f"what was learned would spoil the file ({error})", remedy) from error
    rewrite_text(path, text)


@dataclass(frozen=True)
class Learned:
    old_text: str  # This is empty if the file is new.
    new_text: str
    warnings: list[str]


def learn(
    path: Path,
    arguments: Sequence[str],
    open_store: Callable[[], Store],
    show_progress: ShowProgress,
    warn: Warn,
) -> Learned:
    """Runs the command, and updates the meta-policy at `path`.

    `open_store` is called only after the meta-policy has been found valid.
    """
    meta = parse_meta_policy(_read(path), may_have_holes=True)
    if not meta.restricted:
        raise AscError(
            f"{path} restricts no path and no address, so there is nothing to learn",
            "add `require: {open: [path]}`, or name a new file",
        )
    if not os.access(path.resolve().parent, os.W_OK):
        raise AscError(
            f"can't write to {path.resolve().parent}", "copy the file to a directory of yours"
        )
    run, holes = _observe(meta, arguments, open_store, show_progress, warn)
    # The file is read again, because it may have been edited during a long run.
    document = _read(path)
    old_text = document.content if path.exists() else ""
    update = learn_from(document, run, holes)
    if update.text != old_text:
        _save(path, update.text)
    warnings = [
        f"not added, but marked DECIDE in {path}: {question.pattern}: {question.reason}"
        for question in update.questions
    ]
    warnings += (f"no entry can allow {refusal}" for refusal in sorted(run.other_refusals))
    return Learned(old_text, update.text, warnings)
