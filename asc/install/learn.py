"""Runs a program unconfined, and writes what it has used into a meta-policy."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

from asc.install.close import first_text, meta_path_for, recipe_to_close
from asc.install.dry_run import DryRun, dry_run
from asc.install.supervise import run_until_all_exit
from asc.store.atomic_files import numbered_name, replace_file
from asc.store.file_metadata import rewrite_text
from asc.store.log import events_in
from asc.store.ownership import untrusted_component
from asc.store.store import Store
from policygen.children.entries import for_learning
from policygen.errors import AscError, Warn
from policygen.learning.children import with_children
from policygen.learning.loads import LoadUpdate
from policygen.learning.observations import Run, read_run
from policygen.learning.update import learn_from
from policygen.metapolicy.document import Document
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy, shipped_policy
from policygen.metapolicy.libraries import Scope
from policygen.phrases import ending
from policygen.program.modules import Progress
from policygen.syscalls.operations import Family

# This opens a progress display, and yields a function to call with each file that is analysed.
ShowProgress: TypeAlias = Callable[[], AbstractContextManager[Progress]]

_NOT_ADMITTED = 126
_NEW_FILE = """\
version: 1
children: []
require:
  open: [path]
  connect: [address]
  bind: [address]
"""


def read_for_learning(path: Path, new_text: str) -> Document:
    if shipped := shipped_policy(path):
        raise AscError(f"`{path}` means a shipped meta-policy", f"learn into a copy of {shipped}")
    return Document(path) if os.path.lexists(path) else Document(path, new_text)


def _run(
    program: Path, copy: DryRun, arguments: Sequence[str], meta: MetaPolicy, warn: Warn
) -> Run:
    """Runs the program's copy, and returns what it has used."""
    pid, status = run_until_all_exit(copy.executable, arguments)
    if status == _NOT_ADMITTED and not copy.log.exists():
        raise AscError(f"{program} didn't start, so nothing was learned", "see its message above")
    if status:
        warn(f"{program.name} ended with {ending(status)}; what it did until then is learned")

    # The copy's accesses to its own file become accesses to the real program.
    real = {str(copy.executable.resolve()): str(program.resolve())}
    events = (
        {**e, "target": real.get(str(e["target"]), e["target"])} for e in events_in(copy.log, warn)
    )
    name_at = cache(partial(copy.compilation.callers.name_at, origins=copy.compilation.origins))
    run = read_run(events, meta.restricted_families, meta.needs_caller, name_at)
    run.pids.add(pid)
    # The last field of /proc/loadavg is the most recently assigned process id.
    run.ids = range(pid, int(Path("/proc/loadavg").read_text().split()[-1]) + 1)
    return run


def save_learned(path: Path, text: str) -> None:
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
    path: Path
    old_text: str  # This is empty if the file is new.
    new_text: str
    warnings: list[str]
    has_questions: bool


def _for_loads_alone(meta: MetaPolicy) -> MetaPolicy:
    """Returns the meta-policy for a dry run that is to learn only libraries and symbols."""
    scope = Scope.AUTOMATIC if meta.libraries.scope == Scope.ANY else meta.libraries.scope
    return MetaPolicy(
        libraries=replace(meta.libraries, scope=scope),
        symbols=meta.symbols,
        name_services=meta.name_services,
        io_uring=meta.io_uring,
    )


@dataclass(frozen=True)
class Learner:
    """Runs one command. `open_store` is called only once the meta-policy has been found valid."""

    arguments: Sequence[str]
    open_store: Callable[[], Store]
    show_progress: ShowProgress
    warn: Warn

    @property
    def program(self) -> Path:
        name = self.arguments[0]
        if found := name if "/" in name else shutil.which(name):
            return Path(found)
        raise AscError(f"there is no {name} on the PATH", "give the program's path")

    def learn(self, path: Path) -> Learned:
        """Updates the meta-policy at `path` with all that the command uses."""
        meta = parse_meta_policy(read_for_learning(path, _NEW_FILE), may_have_holes=True)
        meta = for_learning(meta)
        if not meta.restricted and meta.libraries.scope == Scope.ANY:
            raise AscError(
                f"{path} restricts no path, address or library, so there is nothing to learn",
                "add `require: {open: [path]}`, or name a new file",
            )
        return self._update(path, _NEW_FILE, meta, must_close=False)

    def learn_loads(self, path: Path | None) -> Learned:
        """Updates only `libraries` and `symbols`, by default in the program's own meta-policy."""
        recipe = recipe_to_close(self.program, Store.default())
        path = path or meta_path_for(self.program, recipe)
        new_text = first_text(recipe, path)
        meta = _for_loads_alone(parse_meta_policy(read_for_learning(path, new_text)))
        return self._update(path, new_text, meta, must_close=True)

    def _observe(self, meta: MetaPolicy, must_close: bool) -> tuple[Run, DryRun]:
        program = self.program
        with ExitStack() as stack:
            with self.show_progress() as progress:
                copy = stack.enter_context(dry_run(program, meta, self.open_store(), progress))
            if must_close and not copy.sees_loads:
                raise AscError(
                    f"asc can't watch which libraries {program} loads",
                    "list them under `libraries` in a meta-policy, and run `asc seal --meta`",
                )
            return _run(program, copy, self.arguments, meta, self.warn), copy

    def _update(self, path: Path, new_text: str, meta: MetaPolicy, must_close: bool) -> Learned:
        if not os.access(path.resolve().parent, os.W_OK):
            raise AscError(
                f"can't write to {path.resolve().parent}", "copy the file to a directory of yours"
            )
        run, copy = self._observe(meta, must_close)
        # The file is read again, because it may have been edited during a long run.
        document = read_for_learning(path, new_text)
        old_text = document.content if path.exists() else ""
        loads = LoadUpdate(run, untrusted_component)
        document = loads.apply(document, copy.scope)
        questions, holes = list(loads.questions.items()), copy.compilation.holes
        if meta.children:
            program = str(self.program)
            document, risky = with_children(
                document, run.executed, program, untrusted_component, run.created
            )
            questions += risky.items()
            run.leave_execs_to_children()
            holes = [hole for hole in holes if hole.caller or hole.families != Family.EXEC]
        text = document.content
        if meta.restricted:
            update = learn_from(document, run, holes)
            text = update.text
            questions += ((question.pattern, question.reason) for question in update.questions)
        if text != old_text:
            save_learned(path, text)
        warnings = [
            *(f"not added, but marked DECIDE in {path}: {what}: {why}" for what, why in questions),
            *(
                f"it loaded {library}, which has no file that could be listed"
                for library in loads.lost
            ),
            *(f"no entry can allow {refusal}" for refusal in sorted(run.other_refusals)),
        ]
        return Learned(path, old_text, text, warnings, bool(questions or loads.lost))
