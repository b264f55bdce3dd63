"""Whether a learned pattern takes in more than anyone should allow without a thought."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from policygen.metapolicy.patterns import ANY_NAMES, literal, matches, split_literal
from policygen.metapolicy.sensitive import why_sensitive
from policygen.syscalls.operations import Access

_SCAN_LIMIT = 20_000

# Many programs keep their files in these, and so in any folder directly below the root.
_SHARED = (
    *("/", "/*", "/home/*", "/var/*", "/usr/*", "/usr/local/*", "/run/user", "/run/user/*"),
    *("/dev/shm", "/home/*/.config", "/home/*/.cache", "/home/*/.local/**"),
)
# All that is in these is of one kind.
_UNIFORM = ("/var/www", "/proc")


def is_shared(folder: str) -> bool:
    return folder not in _UNIFORM and (
        Path.home().is_relative_to(folder) or any(matches(shared, folder) for shared in _SHARED)
    )


def names_below(folder: str, is_deep: bool) -> Iterator[str]:
    levels = os.walk(folder) if is_deep else islice(os.walk(folder), 1)
    names = (os.path.join(at, n) for at, folders, files in levels for n in (*folders, *files))
    return islice(names, _SCAN_LIMIT)


def why_too_wide(pattern: str, access: Access, secrets: set[str]) -> str | None:
    """`secrets` are sensitive paths that may be gone by now."""
    if not pattern.startswith("/") or literal(pattern) is not None:
        return None
    names, rest = split_literal(pattern)
    folder = "/" + "/".join(names)
    if is_shared(folder) and not rest[0].strip(".*"):
        return f"it covers all of {folder}, which other programs use too"
    is_deep = (len(rest) > 1 or rest[0] == ANY_NAMES) and folder != "/proc"
    # What is new in a shared folder has a prefix of its own, and the rest is not worth a walk.
    for path in (*secrets, *names_below(folder, is_deep and not is_shared(folder))):
        if matches(pattern, path) and (reason := why_sensitive(path, Access.WRITE in access)):
            return f"it covers {path}, and {reason}"
    return None
