"""asc learn."""

import difflib
import os
import shutil
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import click

from asc.commands.output import FILE, Command, warn
from asc.commands.progress import analysis_progress
from asc.commands.store_key import store_with_key
from asc.install.dry_run import rehearsal
from asc.install.supervise import run_to_the_end
from asc.store.atomic_files import numbered_name, replace_file, rewrite_text
from asc.store.log import events_in
from policygen.errors import AscError
from policygen.learning.observations import Run, read_run
from policygen.learning.update import learn_from
from policygen.metapolicy.document import Document
from policygen.metapolicy.holes import Hole
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy, shipped_policy
from policygen.phrases import printable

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


def _observe(meta: MetaPolicy, arguments: tuple[str, ...]) -> tuple[Run, list[Hole]]:
    program = _find_program(arguments[0])
    with ExitStack() as stack:
        with analysis_progress() as progress:
            copy = stack.enter_context(rehearsal(program, meta, store_with_key(), progress))
        pid, status = run_to_the_end(copy.executable, arguments)
        if status == _NOT_ADMITTED and not copy.log.exists():
            raise AscError(
                f"{program} didn't start, so nothing was learned", "see its message above"
            )
        if status:
            ending = f"status {status}" if status > 0 else f"signal {-status}"
            warn(f"{program.name} ended with {ending}; what it did until then is learned")

        # What it does with its own file, it will do with the real one.
        real = {str(copy.executable.resolve()): str(program.resolve())}
        events = (
            {**e, "target": real.get(str(e["target"]), e["target"])} for e in events_in(copy.log)
        )
        name_at = cache(partial(copy.compilation.callers.name_at, origins=copy.compilation.origins))
        run = read_run(events, meta.restricted_families, meta.needs_caller, name_at)
    run.pids.add(pid)
    run.ids = range(pid, int(Path("/proc/loadavg").read_text().split()[-1]) + 1)
    return run, copy.compilation.holes


def _save(path: Path, text: str) -> None:
    """Never leaves a file that can't be read again."""
    try:
        parse_meta_policy(Document(path, text), may_have_holes=True)
    except AscError as error:
        spare = path.with_name(f"{path.name}.learned")
        spare = numbered_name(spare) if os.path.lexists(spare) else spare
        replace_file(spare, text.encode(), 0o600)
        remedy = f"{path} is unchanged, and the new text is in {spare}"
        raise AscError(f"what was learned would spoil the file ({error})", remedy) from error
    rewrite_text(path, text)


def _show_difference(path: Path, old: str, new: str) -> None:
    lines = difflib.unified_diff(
        old.splitlines(), new.splitlines(), str(path), str(path), lineterm="", n=1
    )
    for line in lines:
        click.secho(printable(line), fg={"+": "green", "-": "red"}.get(line[0]))


@click.command("learn", cls=Command, context_settings={"allow_interspersed_args": False})
@click.option("--meta", "path", type=FILE, metavar="FILE", required=True, help="Update this file.")
@click.argument("arguments", metavar="-- CMD...", nargs=-1, required=True)
def command(path: Path, arguments: tuple[str, ...]) -> None:
    """Run CMD unconfined, and add what it uses to a meta-policy or a template."""
    meta = parse_meta_policy(_read(path), may_have_holes=True)
    if not meta.restricted:
        raise AscError(
            f"{path} restricts no path and no address, so there is nothing to learn",
            "add `require: {open: [path]}`, or name a new file",
        )
    if not os.access(path.resolve().parent, os.W_OK):
        raise AscError(
            f"can't write to {path.resolve().parent}", "copy the file to a folder of yours"
        )

    run, holes = _observe(meta, arguments)
    # A service may run for long, and the file may have been edited meanwhile.
    document, exists = _read(path), path.exists()
    lesson = learn_from(document, run, holes)
    if not exists or lesson.text != document.content:
        _save(path, lesson.text)
        _show_difference(path, document.content if exists else "", lesson.text)
    else:
        click.echo(printable(f"{path}: nothing new"))
    for question in lesson.questions:
        warn(f"not added, but marked DECIDE in {path}: {question.pattern}: {question.reason}")
    for refusal in sorted(run.other_refusals):
        warn(f"no entry can allow {refusal}")
