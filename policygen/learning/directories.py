"""Replaces the many files that a program uses in one directory with a single pattern."""

import os
from collections import defaultdict

from policygen.learning.risk import is_shared, why_too_wide
from policygen.metapolicy.patterns import ANY_NAMES, covers, literal
from policygen.syscalls.operations import NO_ACCESS, Access

MANY_FILES = 8
_MANY_BRANCHES = 3


def _candidate(directory: str, inside: list[str]) -> str | None:
    """Proposes a pattern for a directory, or returns None if too few of its files are used.

    `inside` holds patterns relative to the directory. One with a wildcard counts as many files.
    """
    weight = sum(1 if literal(rest) is not None else MANY_FILES for rest in inside)
    deeper = {rest.partition("/")[0] for rest in inside if "/" in rest}
    if weight >= MANY_FILES and len(deeper) >= _MANY_BRANCHES:
        return f"{directory}/{ANY_NAMES}"
    names = [rest for rest in inside if "/" not in rest and rest != ANY_NAMES]
    if len(names) < MANY_FILES:
        return None
    suffixes = {os.path.splitext(name)[1] for name in names}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    return f"{directory}/*{suffix if suffix[1:].isalnum() else ''}"


def _merge(patterns: set[str], access: Access, secrets: set[str]) -> set[str]:
    """Merges patterns from the deepest directories upwards, wherever that is safe."""
    deepest = max((pattern.count("/") for pattern in patterns), default=0)
    for depth in range(deepest, 1, -1):
        below: dict[str, list[str]] = defaultdict(list)
        for pattern in patterns:
            *names, rest = pattern.split("/", depth)
            if len(names) == depth and pattern.startswith("/"):
                below["/".join(names)].append(rest)
        for directory, inside in below.items():
            wide = _candidate(directory, inside)
            if wide and not is_shared(directory) and not why_too_wide(wide, access, secrets):
                patterns = {p for p in patterns if not covers(wide, p)} | {wide}
    return patterns


def merge_directories(uses: dict[str, Access], secrets: set[str]) -> dict[str, Access]:
    """Merges patterns for each kind of access separately, so that reading never widens writing.

    Executables are never merged.
    """
    merged: dict[str, Access] = defaultdict(lambda: NO_ACCESS)
    for access in (Access.READ, Access.WRITE, Access.EXECUTE, Access.REACH):
        patterns = {pattern for pattern, used in uses.items() if used & access}
        for pattern in patterns if access == Access.EXECUTE else _merge(patterns, access, secrets):
            merged[pattern] |= access
    return dict(merged)


def without_covered(uses: dict[str, Access]) -> dict[str, Access]:
    """Removes the access that a wider pattern already gives."""
    left = dict(uses)
    for wide in (pattern for pattern in uses if literal(pattern) is None):
        for pattern in left:
            if pattern != wide and covers(wide, pattern):
                left[pattern] &= ~left[wide]
    return {pattern: access for pattern, access in left.items() if access}
