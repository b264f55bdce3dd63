"""Merges a policy's sites into one list of calls, and adds those that starting a program needs."""

import errno
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from asc.store.children import why_children_are_outdated
from asc.store.condition import unknown_library
from asc.store.store import Store
from policygen.elf.digest import content_digest
from policygen.elf.file import read_elf
from policygen.errors import AscError
from policygen.facts.cache import FactCache
from policygen.policy import Grant, ObjectPolicy, Policy, Role
from policygen.program.startup import Startup, analyse_startup
from policygen.syscalls.table import BY_NUMBER, NUMBERS
from rewriter.hardened import Hardened

# Each combination of argument values becomes a separate seccomp rule, so their number is limited.
_MAX_COMBINATIONS = 64


class Argument(NamedTuple):
    position: int
    bits: int
    value: int


# A call must match all the arguments of any one combination.
Combinations = tuple[tuple[Argument, ...], ...]
ANY_VALUES: Combinations = ((),)


@dataclass(frozen=True)
class Profile:
    allowed: dict[str, Combinations]
    # Each call fails with this errno, or kills the program if it is None.
    refused: dict[str, int | None]
    # These calls are allowed only because the launcher or the loader needs them.
    for_start: list[str]
    # These calls are refused, although a library's constructor may make them.
    for_constructors: list[str]
    # These calls lose their argument checks, because the launcher or the loader needs them.
    unconstrained: list[str] = field(default_factory=list)
    # These calls have no name, so they can't be exported.
    unnamed: list[int] = field(default_factory=list)
    allows_others: bool = False  # If this is false, an unlisted call kills the program.


def _has_changed(item: ObjectPolicy) -> bool:
    if item.role in (Role.PROGRAM, Role.VDSO):
        return False
    if not item.path.exists():
        return item.role == Role.STARTUP
    return content_digest(read_elf(item.path)) != item.digest


def _require_current(hardened: Hardened) -> None:
    if hardened.seal_place == "none":
        raise AscError(
            f"{hardened.elf.path} is unsealed, so its policy is not for this host's libraries",
            "run `asc seal` on it first",
        )
    policy = hardened.policy
    changed = (item.path for item in policy.objects if _has_changed(item))
    if cause := why_children_are_outdated(policy, hardened.store):
        raise AscError(
            f"the policy in {hardened.elf.path} is stale: {cause}", "run `asc refresh` on it first"
        )
    if library := next(changed, None) or unknown_library(
        hardened.elf_in_place, policy.recipe, policy.objects
    ):
        raise AscError(
            f"the policy in {hardened.elf.path} is stale: {library} is not as it was analysed",
            "run `asc refresh` on it first",
        )


def _startup(hardened: Hardened) -> Startup:
    if not hardened.elf.interpreter:
        return Startup()
    # The install has put these files into the analysis cache. Without a store, nothing is cached.
    store = Store.default()
    store.check_trust()
    libraries = (item.path for item in hardened.policy.objects if item.role == Role.STARTUP)
    loader = read_elf(Path(hardened.elf.interpreter))
    return analyse_startup(loader, libraries, FactCache(store.facts))


def _combinations(grants: list[Grant]) -> Combinations:
    """Returns a call's allowed values.

    An argument stays constrained only if it is at every site.
    """
    by_site = [{(c.argument, c.bits): c.values for c in grant.constraints} for grant in grants]
    choices = [
        sorted({Argument(*key, value) for site in by_site for value in site[key]})
        for key in by_site[0]
        if all(key in site for site in by_site)
    ]
    while math.prod(map(len, choices)) > _MAX_COMBINATIONS:
        choices.remove(max(choices, key=len))
    return tuple(itertools.product(*choices))


def _refusals(policy: Policy) -> dict[int, int | None]:
    refusals: dict[int, int | None] = dict.fromkeys(policy.unavailable_calls(), errno.ENOSYS)
    refusals.update(dict.fromkeys(policy.denied, None if policy.kills_denied else errno.EACCES))
    return refusals


def _grants_of_children(policy: Policy) -> Iterator[Grant]:
    """A child inherits the profile. The program itself needs nothing more to start again."""
    if not (children := policy.children) or not children.programs:
        return
    if children.is_open:
        yield Grant(0, None)
    for number in {case.number for case in children.calls if not case.error}:
        yield Grant(0, number, children.constraints(number))


def _names(numbers: Iterable[int | None]) -> list[str]:
    return sorted(BY_NUMBER[number].name for number in numbers if number in BY_NUMBER)


def flatten(hardened: Hardened, launcher_calls: Iterable[str]) -> Profile:
    """Builds the profile of a hardened program's original.

    A launcher such as runc installs the filter before it executes the program, so the profile must
    allow `launcher_calls` too.
    """
    _require_current(hardened)
    policy, grants = hardened.policy, defaultdict[int | None, list[Grant]](list)
    own_grants = (grant for item in policy.objects for grant in item.grants)
    for grant in (*own_grants, *_grants_of_children(policy)):
        grants[grant.number].append(grant)
    startup, refusals = _startup(hardened), _refusals(policy)
    start = startup.loader | {NUMBERS[name] for name in launcher_calls}
    # Constructors run before admission, so `deny` doesn't bind them in a hardened program. It does
    # under a profile.
    early = policy.denied.keys() if None in startup.with_constructors else startup.with_constructors
    for_constructors = _names((grants.keys() & policy.denied.keys() & early) - start)

    def refused(numbers: Set[int | None]) -> dict[str, int | None]:
        return {name: refusals[NUMBERS[name]] for name in _names(numbers - start)}

    if None in grants or None in start or policy.allows_plugins:
        return Profile(
            {},
            refused(refusals.keys()),
            _names(start & refusals.keys()),
            for_constructors,
            allows_others=True,
        )
    own = {n: _combinations(grants[NUMBERS[n]]) for n in _names(grants.keys() - refusals.keys())}
    return Profile(
        allowed=dict(sorted((own | dict.fromkeys(_names(start), ANY_VALUES)).items())),
        refused=refused(grants.keys() & refusals.keys()),
        for_start=[name for name in _names(start) if name not in own],
        for_constructors=for_constructors,
        unconstrained=[name for name in _names(start) if own.get(name, ANY_VALUES) != ANY_VALUES],
        unnamed=sorted(number for number in grants if number and number not in BY_NUMBER),
    )
