"""A throw-away hardened copy of a program, which notes what its rules would refuse."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from policygen.analyse import analyse
from policygen.cache import FactCache
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.meta import MetaPolicy
from policygen.rules.compile import Compilation
from policygen.world import Progress
from rewriter.events import LOG_NAME
from rewriter.files import replace_file, scratch_folder, staged
from rewriter.harden import harden
from rewriter.hardened import is_hardened, read_hardened
from rewriter.identity import refuse_privileged
from rewriter.rotation import prepare_store
from rewriter.store import Store
from rewriter.table import Mode


@dataclass(frozen=True)
class Rehearsal:
    executable: Path
    log: Path
    compilation: Compilation


def _original(program: Path) -> ElfFile:
    elf = read_elf(program)
    refuse_privileged(program)
    if not is_hardened(elf):
        return elf
    if (hardened := read_hardened(program)).policy.encryption:
        raise AscError(
            f"{program} is encrypted, and learning would write a plain copy of it",
            "learn from the original program",
        )
    return ElfFile(program, hardened.original())


@contextmanager
def rehearsal(
    program: Path, meta: MetaPolicy, store: Store, progress: Progress
) -> Iterator[Rehearsal]:
    elf = _original(program)
    prepare_store(store)
    outcome = analyse(
        elf, replace(meta, landlock=None, checks=None), FactCache(store.facts), progress
    )
    policy = replace(outcome.policy, protection=None)
    with ExitStack() as stack:
        # A store of its own keeps its log apart. It lies in the real one, since /tmp may be noexec.
        folder = stack.enter_context(scratch_folder(store.path))
        folder.chmod(0o755)
        scratch = Store(folder / "store")
        content = harden(elf, policy, Mode.LEARN, scratch.path, scratch.prepare())
        if policy.uses_origin:
            executable = stack.enter_context(staged(program.resolve(), content, 0o755)).named()
        else:
            executable = folder / "bin" / program.name
            executable.parent.mkdir()
            replace_file(executable, content, 0o755)
        yield Rehearsal(executable, scratch.path / LOG_NAME, outcome.compilation)
