"""Finds the nearest pattern that Landlock can express, for a path that a service needs."""

import os
from pathlib import Path
from typing import NamedTuple

from policygen.learning.service_directories import is_common, subtree
from policygen.metapolicy.landlock import landlock_path
from policygen.metapolicy.patterns import ANY_NAMES, literal, split_literal
from policygen.metapolicy.sensitive import why_sensitive
from policygen.syscalls.operations import Access

# A rule for a part of /proc lapses. Landlock itself keeps a process from the memory of those
# outside its rules.
ALL_OF_PROC = f"/proc/{ANY_NAMES}"


class Nearest(NamedTuple):
    pattern: str
    is_shared: bool = False  # It adds a whole directory that other programs use too.


def nearest_pattern(pattern: str, access: Access) -> Nearest:
    """`access` is one kind of access."""
    names, _ = split_literal(pattern)
    path, writes = Path("/", *names), access == Access.WRITE
    if names[:1] == ["proc"]:
        return Nearest(ALL_OF_PROC, is_shared=writes and pattern != ALL_OF_PROC)
    if pattern.endswith(ANY_NAMES) and landlock_path(pattern):
        return Nearest(pattern)
    if literal(pattern) is not None and not os.path.isdir(path):
        # A rule for one file doesn't let the service create that file.
        if not writes or path.is_char_device():
            return Nearest(pattern)
        path = path.parent
    is_public = names[:1] == ["sys"] and not writes
    is_shared = is_common(path) or why_sensitive(str(path), writes)
    return Nearest(subtree(path), bool(is_shared) and not is_public)
