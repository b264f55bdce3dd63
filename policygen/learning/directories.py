"""One pattern for a folder of which the program uses many files."""

import os
from collections import defaultdict

from policygen.learning.risk import is_shared, why_too_wide
from policygen.metapolicy.patterns import ANY_NAMES, covers, literal
from policygen.syscalls.operations import NO_ACCESS, Access

MANY_FILES = 8
_MANY_BRANCHES = 3


def _candidate(folder: str, inside: list[str]) -> str | None:
    """`inside` holds paths from the folder. One that has a wildcard stands for many."""
    weight = sum(1 if literal(rest) is not None else MANY_FILES for rest in inside)
    deeper = {rest.partition("/")[0] for rest in inside if "/" in rest}
    if weight >= MANY_FILES and len(deeper) >= _MANY_BRANCHES:
        return f"{folder}/{ANY_NAMES}"
    names = [rest for rest in inside if "/" not in rest and rest != ANY_NAMES]
    if len(names) < MANY_FILES:
        return None
    suffixes = {os.path.splitext(name)[1] for name in names}
    suffix = suffixes.pop() if len(suffixes) == 1 else ""
    return f"{folder}/*{suffix if suffix[1:].isalnum() else ''}"


def _merge(patterns: set[str], access: Access, secrets: set[str]) -> set[str]:
    deepest = max((pattern.count("/") for pattern in patterns), default=0)
    for depth in range(deepest, 1, -1):
        below: dict[str, list[str]] = defaultdict(list)
        for pattern in patterns:
            *names, rest = pattern.split("/", depth)
            if len(names) == depth and pattern.startswith("/"):
                below["/".join(names)].append(rest)
        for folder, inside in below.items():
            wide = _candidate(folder, inside)
            if wide and not is_shared(folder) and not why_too_wide(wide, access, secrets):
                patterns = {p for p in patterns if not covers(wide, p)} | {wide}
    return patterns


def merge_folders(uses: dict[str, Access], secrets: set[str]) -> dict[str, Access]:
    """Each kind of access is widened by itself, so that much reading never widens writing."""
    merged: dict[str, Access] = defaultdict(lambda: NO_ACCESS)
    for access in (Access.READ, Access.WRITE, Access.EXECUTE, Access.REACH):
        patterns = {pattern for pattern, used in uses.items() if used & access}
        for pattern in patterns if access == Access.EXECUTE else _merge(patterns, access, secrets):
            merged[pattern] |= access
    return dict(merged)


def without_covered(uses: dict[str, Access]) -> dict[str, Access]:
    left = dict(uses)
    for wide in (pattern for pattern in uses if literal(pattern) is None):
        for pattern in left:
            if pattern != wide and covers(wide, pattern):
                left[pattern] &= ~left[wide]
    return {pattern: access for pattern, access in left.items() if access}
