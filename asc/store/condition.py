"""Determines whether a hardened program will get its whole policy the next time it starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from asc.store.children import why_children_are_outdated
from asc.store.locations import cache_of
from asc.store.permissions import why_unreadable
from asc.store.programs import read_hardened
from asc.store.records import record_for, wanted_recipe
from asc.store.registry import Record
from asc.store.verifier import run_verifier
from policygen.elf.dependencies import libraries_at_start
from policygen.elf.digest import content_digest
from policygen.elf.file import ElfFile, read_elf
from policygen.elf.search import using_library_path
from policygen.errors import AscError
from policygen.plugins.catalog import has_other_answers
from policygen.policy import ObjectPolicy, Policy, Role
from policygen.policy.recipe import Recipe, surroundings
from rewriter.format import VerifyStatus
from rewriter.hardened import Hardened
from rewriter.preamble import store_named_by
from rewriter.table.seal import is_undamaged


class State(StrEnum):
    CURRENT = "current"
    OUTDATED = "outdated"
    STALE = "stale"
    UNSEALED = "unsealed"
    REFUSED = "refused"
    REPLACED = "replaced"
    MISSING = "missing"
    UNKNOWN = "unknown"  # This user lacks the permissions to check the program.


@dataclass(frozen=True)
class Condition:
    state: State
    cause: str = ""
    # It needs a refresh only for its plug-ins or children, so it starts whatever `on_stale` says.
    keeps_policy: bool = False

    @property
    def starts_with_whole_policy(self) -> bool:
        return self.state == State.CURRENT or self.keeps_policy


_STATES = {
    VerifyStatus.PASSED: State.CURRENT,
    VerifyStatus.STALE: State.STALE,
    VerifyStatus.UNSEALED: State.UNSEALED,
}


def check_intact(hardened: Hardened) -> bytes:
    """Returns the program's digest, or fails if the file was altered after it was hardened.

    `hardened` must have been read with `later_seal=False`.
    """
    digest = content_digest(hardened.elf, len(hardened.own_table))
    if not is_undamaged(hardened.own_table) or digest != hardened.policy.objects[0].digest:
        raise AscError(
            f"{hardened.elf.path} has been altered since it was hardened",
            "find out why, and install it again",
        )
    return digest


def unknown_library(
    program: ElfFile, recipe: Recipe, objects: Sequence[ObjectPolicy]
) -> Path | None:
    """Returns a library that the loader would now load, but that the analysis never saw."""
    paths, digests = {item.path for item in objects}, {item.digest for item in objects}
    with using_library_path(recipe.library_path):
        others = (path for path in libraries_at_start(program) if path not in paths)
    return next((path for path in others if content_digest(read_elf(path)) not in digests), None)


def _condition_of_verified(
    hardened: Hardened, store: Path, records: dict[Path, Record]
) -> Condition:
    """Looks for staleness that the verifier can't see, in a file that it has accepted."""
    if (recipe := hardened.policy.recipe) != wanted_recipe(hardened, record_for(hardened, records)):
        return Condition(State.STALE, "its seal is not the one that `asc seal` was asked for")
    if hardened.policy.surroundings not in ("", surroundings(recipe.meta())):
        return Condition(State.STALE, "name services, plug-ins or preloads have come or gone")
    if library := unknown_library(hardened.elf_in_place, recipe, hardened.policy.objects):
        return Condition(State.STALE, f"the loader now finds {library}, which was not analysed")
    search = hardened.policy.plugin_search
    if search and has_other_answers(hardened.elf_in_place, search, cache_of(store)):
        stale = Condition(State.STALE, "plug-ins have come or gone", keeps_policy=True)
        return _unless_library_is_denied(hardened.policy, stale)
    if cause := why_children_are_outdated(hardened.policy, store):
        stale = Condition(State.STALE, cause, keeps_policy=True)
        return _unless_library_is_denied(hardened.policy, stale)
    return Condition(State.CURRENT)


def _unless_library_is_denied(policy: Policy, stale: Condition) -> Condition:
    """A library or a child that this user can't read looks as if it had changed or gone."""
    paths = [item.path for item in policy.objects if item.role not in (Role.PROGRAM, Role.VDSO)]
    paths += map(Path, sorted(policy.children.files()) if policy.children else ())
    for path in paths:
        if denial := why_unreadable(path):
            return Condition(State.UNKNOWN, denial)
    return stale


def _condition_of_stale(policy: Policy, cause: str) -> Condition:
    """The verifier's `cause` names the first changed library, and late ones come last."""
    late = (item.path for item in policy.objects if item.role == Role.LATE)
    keeps_policy = policy.checks_upgrades and any(f" {path} " in cause for path in late)
    return _unless_library_is_denied(policy, Condition(State.STALE, cause, keeps_policy))


def condition_of(path: Path, store: Path, records: dict[Path, Record]) -> Condition:
    """Returns the state of the program at `path`, which should belong to `store`."""
    if denial := why_unreadable(path):
        return Condition(State.UNKNOWN, denial)
    if not os.path.exists(path):
        return Condition(State.MISSING, "its file is gone")
    try:
        if (named := store_named_by(path)) != store:
            cause = f"it now belongs to {named}" if named else "it is no longer hardened"
            return Condition(State.REPLACED, cause)
        check = run_verifier("check", path.absolute())
        if check.returncode != VerifyStatus.PASSED:
            state = next((s for c, s in _STATES.items() if c == check.returncode), State.REFUSED)
            cause = AscError.from_message(check.stderr).cause
            if state == State.STALE:
                return _condition_of_stale(read_hardened(path).policy, cause)
            return Condition(state, cause)
        return _condition_of_verified(read_hardened(path), store, records)
    except OSError as error:
        return Condition(State.REFUSED, f"can't read it: {error.strerror}")
    except AscError as error:
        return Condition(State.STALE, error.cause)
