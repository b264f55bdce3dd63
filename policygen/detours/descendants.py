"""Allows what a hardened descendant's runtime needs, if no tracer is there to admit it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from policygen.metapolicy.patterns import ANY_NAMES, escape, is_subtree
from policygen.policy import Policy
from policygen.policy.rules import Clause, Constant, RuleNote
from policygen.syscalls.operations import NO_ACCESS, Access, Family, access_words

_SOURCE = "a hardened child's start"
# The store's directory itself stays closed, since it holds the secret key.
_PUBLIC_FILES = ("key.pub", "key.old.pub", "digests", f"seals/{ANY_NAMES}")


class _Need(NamedTuple):
    family: Family
    access: Access
    target: str | Constant


def _needs(store: Path, landlocked: Family) -> Iterator[_Need]:
    directory = escape(str(store))
    yield from (_Need(Family.OPEN, Access.READ, f"{directory}/{name}") for name in _PUBLIC_FILES)
    # Under Landlock, a file that may be executed may be read anyway.
    if Family.OPEN not in landlocked:
        yield _Need(Family.OPEN, Access.READ, Constant("/proc/self/exe"))
    # The LSM lets a start reach ascd. Landlock's rule for one socket would lapse at its restart.
    if Family.CONNECT in landlocked:
        yield _Need(Family.CONNECT, Access.REACH, f"{directory}/{ANY_NAMES}")


def with_descendants(policy: Policy, store: Path) -> Policy:
    """Adds the allowances, for the families that the rules of a program in a zone restrict."""
    rules = policy.rules
    clauses, notes = [*rules.allowances], [*rules.notes]
    for family, access, target in _needs(store, rules.landlocked) if policy.has_zone else ():
        if family not in rules.sources:
            continue
        shown = target if isinstance(target, str) else target.text
        whole = Access.SUBTREE if is_subtree(shown) else NO_ACCESS
        clauses.append(Clause(target, _SOURCE, family, access | whole))
        call, words = str(family.name).lower(), ", ".join(access_words(access))
        enforcer = "landlock" if family in rules.landlocked else "tracer"
        notes.append(RuleNote("base", call, shown, words, "", _SOURCE, enforcer))
    return replace(policy, rules=replace(rules, allowances=tuple(clauses), notes=tuple(notes)))
