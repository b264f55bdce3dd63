"""One program's way from its file to a hardened file."""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from policygen.analyse import Outcome, analyse
from policygen.cache import FactCache
from policygen.elf.file import ElfFile, read_elf
from policygen.errors import AscError
from policygen.ghidra.cache import GhidraCache, GhidraSettings
from policygen.meta import MetaPolicy
from policygen.policy import Policy
from policygen.world import Progress
from rewriter.append import Extension
from rewriter.check_trial import try_checks
from rewriter.harden import harden
from rewriter.hardened import is_hardened
from rewriter.identity import refuse_privileged, write_like
from rewriter.recorder_calls import with_recorder_calls
from rewriter.store import Store, check_seal, run_verifier
from rewriter.table import Mode
from rewriter.templates import write_template

# The verifier remembers a file's digest only once the clock has moved on from its last change.
_CLOCK_TICK = 0.011


@dataclass(frozen=True)
class Settings:
    meta: MetaPolicy
    store: Store
    audit: bool = False
    ghidra: GhidraSettings | None = None


def _read_program(path: Path) -> ElfFile:
    elf = read_elf(path)
    if is_hardened(elf):
        raise AscError(f"{path} is hardened already", "name the original, or `asc undo` it first")
    refuse_privileged(path)
    return elf


def _check_output(source: Path, output: Path) -> None:
    if output.exists() and not output.is_file():
        raise AscError(f"{output} exists and is not a regular file", "name a file with -o")
    if output.exists() and output.samefile(source):
        raise AscError(f"{output} is the input itself", "use --in-place to replace it")
    if not output.parent.is_dir():
        raise AscError(f"there is no folder {output.parent}", "create it first")


def _placement_warnings(elf: ElfFile, policy: Policy, output: Path) -> Iterator[str]:
    origin = elf.path.resolve().parent
    if policy.uses_origin and output.absolute().parent.resolve() != origin:
        yield f"it finds libraries through $ORIGIN, so it may only start once it is put in {origin}"
    if output.resolve() == Path(sys.executable).resolve():
        yield "asc itself runs on it, so `asc undo` won't start once it is stale; keep a copy"
    if Extension(elf).moved_headers_size:
        yield (
            "it had no spare program header, so the table was moved: the result needs Linux 5.18, "
            "and won't survive `strip`"
        )


def _analyse(
    elf: ElfFile, meta: MetaPolicy, settings: Settings, progress: Progress
) -> tuple[Outcome, list[str]]:
    cache = FactCache(settings.store.facts)
    if settings.ghidra:
        with GhidraCache(settings.store.facts, settings.ghidra) as second:
            outcome, warnings = analyse(elf, meta, second, progress), second.warnings
    else:
        outcome, warnings = analyse(elf, meta, cache, progress), []
    cache.prune()
    return outcome, warnings


def install(source: Path, output: Path | None, settings: Settings, progress: Progress) -> Policy:
    """With no `output`, replaces the file that `source` leads to."""
    elf = _read_program(source)
    if output:
        _check_output(source, output)
    target = output or source.resolve()
    checks = settings.meta.checks
    keys = settings.store.prepare(with_scanner=bool(checks and checks.needs_scanner))
    try_checks(checks)
    # Landlock can neither explain a refusal nor let it pass.
    meta = replace(settings.meta, landlock=None) if settings.audit else settings.meta
    outcome, warnings = _analyse(elf, meta, settings, progress)
    if outcome.compilation.holes and meta.document:
        raise write_template(source, target, meta.document, outcome.compilation.holes)

    policy = with_recorder_calls(outcome.policy, elf)
    mode = Mode.AUDIT if settings.audit else Mode.ENFORCE
    content = harden(elf, policy, mode, settings.store.path, keys)
    warnings += _placement_warnings(elf, policy, target)
    warnings += write_like(source, target, content, not output, partial(check_seal, name=source))
    # Users who can't write the store then find every digest there, and start as fast as its owner.
    time.sleep(_CLOCK_TICK)
    run_verifier("check", target)
    return replace(policy, warnings=(*policy.warnings, *warnings))
