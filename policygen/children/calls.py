"""Reduces a program's policy to the calls that it makes from its exec to its exit."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from policygen.analyse import Outcome
from policygen.facts.cache import FactCache
from policygen.policy import Policy, Role
from policygen.policy.summary import why_open
from policygen.program.startup import analyse_startup
from policygen.syscalls.table import NUMBERS

# Each call has the values that its selector may have, or None for any.
Calls: TypeAlias = dict[int, frozenset[int] | None]

# A selector is an argument that chooses what a call does. Other arguments are left free, since a
# running parent's filter outlasts its children's upgrades, and flags change with each build.
SELECTORS = {NUMBERS["socket"]: 0, NUMBERS["socketpair"]: 0, NUMBERS["ioctl"]: 1}


def union(parts: Iterable[Calls]) -> Calls:
    merged: Calls = {}
    for part in parts:
        for number, values in part.items():
            earlier = merged.get(number, frozenset())
            merged[number] = None if values is None or earlier is None else earlier | values
    return merged


def _granted(policy: Policy) -> Iterable[Calls]:
    for grant in (grant for item in policy.objects for grant in item.grants):
        if grant.number is not None:
            selectors = (c for c in grant.constraints if c.argument == SELECTORS.get(grant.number))
            low_words = (frozenset(value & 0xFFFFFFFF for value in c.values) for c in selectors)
            yield {grant.number: next(low_words, None)}


def calls_of(outcome: Outcome, facts: Path) -> tuple[Calls, str]:
    """Returns the calls, and a clause that says why the program may make any other, if it may."""
    policy, early = outcome.policy, frozenset[int | None]()
    # A policy begins at the entry point, but a child's loader runs under the bound already.
    if loader := outcome.image.loader:
        libraries = (item.path for item in policy.objects if item.role == Role.STARTUP)
        early = analyse_startup(loader.elf, libraries, FactCache(facts)).loader
    start: Calls = {number: None for number in early if number is not None}
    cause = why_open(policy) or ("its loader computes a call's number" if None in early else "")
    return union([start, *_granted(policy)]), cause
