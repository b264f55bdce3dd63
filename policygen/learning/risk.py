"""Decides whether a learned pattern is so wide that the administrator has to approve it."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from policygen.metapolicy.patterns import ANY_NAMES, literal, matches, split_literal
from policygen.metapolicy.sensitive import why_sensitive
from policygen.syscalls.operations import Access

_SCAN_LIMIT = 20_000

# Many programs keep their files in these directories.
_SHARED = (
    *("/", "/*", "/home/*", "/var/*", "/usr/*", "/usr/local/*", "/run/user", "/run/user/*"),
    *("/dev/shm", "/home/*/.config", "/home/*/.cache", "/home/*/.local/**"),
)
# These match `_SHARED`, but all their contents are of one kind.
_UNIFORM = ("/var/www", "/proc")


def is_shared(directory: str) -> bool:
    return directory not in _UNIFORM and (
        Path.home().is_relative_to(directory)
        or any(matches(shared, directory) for shared in _SHARED)
    )


def names_below(directory: str, is_deep: bool) -> Iterator[str]:
    levels = os.walk(directory) if is_deep else islice(os.walk(directory), 1)
    names = (
        os.path.join(at, n) for at, directories, files in levels for n in (*directories, *files)
    )
    return islice(names, _SCAN_LIMIT)


def why_too_wide(pattern: str, access: Access, secrets: set[str]) -> str | None:
    """Returns the reason why a pattern needs approval, or None if it doesn't.

    `secrets` are the sensitive paths that the run used, which may no longer exist.
    """
    if not pattern.startswith("/") or literal(pattern) is not None:
        return None
    names, rest = split_literal(pattern)
    directory = "/" + "/".join(names)
    if is_shared(directory) and not rest[0].strip(".*"):
        return f"it covers all of {directory}, which other programs use too"
    is_deep = (len(rest) > 1 or rest[0] == ANY_NAMES) and directory != "/proc"
    # In a shared directory the pattern has a prefix of its own, so a deep walk isn't worth its
    # cost.
    for path in (*secrets, *names_below(directory, is_deep and not is_shared(directory))):
        if matches(pattern, path) and (reason := why_sensitive(path, Access.WRITE in access)):
            return f"it covers {path}, and {reason}"
    return None
