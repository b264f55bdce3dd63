"""One pattern for a folder of which the program uses many files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path

from policygen.rules.patterns import ANY_NAMES, literal, matches
from policygen.rules.sensitive import why_sensitive
from policygen.x86_64.operations import Access

MANY_FILES = 8
_MANY_BRANCHES = 3
_SCAN_LIMIT = 20_000

# Many programs keep their files in these, and so in any folder directly below the root.
_SHARED = (
    *("/", "/*", "/home/*", "/var/*", "/usr/*", "/usr/local/*", "/run/user", "/run/user/*"),
    *("/dev/shm", "/proc/*", "/home/*/.config", "/home/*/.cache", "/home/*/.local/**"),
)


def _is_shared(folder: str) -> bool:
    is_web_root = folder == "/var/www"
    above_home = Path.home().is_relative_to(folder or "/")
    return above_home or (not is_web_root and any(matches(s, folder or "/") for s in _SHARED))


def _covers_a_secret(pattern: str, folder: str, access: Access, secrets: Iterable[str]) -> bool:
    top = literal(folder)
    walk = os.walk(top) if top else iter(())
    levels = walk if pattern.endswith(ANY_NAMES) else islice(walk, 1)
    present = (f"{at}/{name}" for at, folders, files in levels for name in (*folders, *files))
    return any(
        matches(pattern, path) and why_sensitive(path, Access.WRITE in access)
        for path in (*secrets, *islice(present, _SCAN_LIMIT))
    )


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


def covers(pattern: str, other: str) -> bool:
    """A wildcard in `other` is taken as a literal star, which only another wildcard matches."""
    is_wider = ANY_NAMES not in other.split("/") or pattern.endswith(ANY_NAMES)
    return pattern == other or (is_wider and matches(pattern, literal(other) or other))


def _merge(patterns: set[str], is_safe: Callable[[str, str], bool]) -> set[str]:
    deepest = max((pattern.count("/") for pattern in patterns), default=0)
    for depth in range(deepest, 1, -1):
        below: dict[str, list[str]] = defaultdict(list)
        for pattern in patterns:
            *names, rest = pattern.split("/", depth)
            if len(names) == depth and pattern.startswith("/"):
                below["/".join(names)].append(rest)
        for folder, inside in below.items():
            wide = _candidate(folder, inside)
            if wide and not _is_shared(folder) and is_safe(wide, folder):
                patterns = {p for p in patterns if not covers(wide, p)} | {wide}
    return patterns


def merge_folders(uses: dict[str, Access], secrets: set[str]) -> dict[str, Access]:
    """Each kind of access is widened by itself, so that much reading never widens writing."""
    merged: dict[str, Access] = defaultdict(lambda: Access(0))
    for access in (Access.READ, Access.WRITE, Access.EXECUTE, Access.REACH):
        patterns = {pattern for pattern, used in uses.items() if used & access}

        def is_safe(wide: str, folder: str, access: Access = access) -> bool:
            return not _covers_a_secret(wide, folder, access, secrets)

        patterns = patterns if access == Access.EXECUTE else _merge(patterns, is_safe)
        wild = [pattern for pattern in patterns if literal(pattern) is None]
        for pattern in patterns:
            if not any(other != pattern and covers(other, pattern) for other in wild):
                merged[pattern] |= access
    return dict(merged)
