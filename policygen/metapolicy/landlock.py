"""Checks rules against what Landlock can express: existing files and subtrees, for any caller."""

import os
from collections.abc import Iterator

from policygen.metapolicy.document import Line
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.patterns import ANY_NAMES, is_subtree, literal
from policygen.syscalls.operations import FILES, NO_FAMILY, Access, Family

# Landlock doesn't restrict these families.
METADATA = Family.CHMOD | Family.CHOWN | Family.UTIMES | Family.XATTR


def _refusal(line: Line, what: str, remedy: str) -> Exception:
    return line.error(f"Landlock can't express {what},", f"{remedy}, or use `paths: exact`")


def landlock_path(pattern: str) -> str | None:
    """Returns the file or the subtree's root that a pattern names, or None for other wildcards."""
    return literal(pattern.removesuffix(f"/{ANY_NAMES}") or "/")


def is_symlink(pattern: str) -> bool:
    """Whether the pattern names a symlink.

    Landlock sees only the file behind a link, and that file gets a rule of its own.
    """
    path = landlock_path(pattern) or ""
    return os.path.islink(path) and not path.startswith("/proc/")


def landlocked_families(meta: MetaPolicy) -> Family:
    """Returns the families of paths that Landlock is to enforce, or raises if it can't."""
    if not meta.landlock:
        return NO_FAMILY
    families = meta.restricted_families & (FILES | Family.EXEC) & ~METADATA
    if families and meta.kills_denied:
        raise _refusal(meta.landlock, "`on_violation: kill`", "write `on_violation: errno`")
    for item in meta.restrictions:
        if item.families & FILES & ~METADATA and item.families != FILES:
            raise _refusal(item.line, "a rule for a part of `open`", "name `open`")
    for requirement in meta.requirements:
        if requirement.families & families and requirement.binds_caller:
            raise _refusal(requirement.line, "callers", "take out `caller`")
    for entry in meta.entries:
        if entry.families & families and entry.caller:
            raise _refusal(entry.line, "callers", "take out `caller`")
    return families


def check_expressible(pattern: str, line: Line) -> None:
    path = landlock_path(pattern)
    if path is None:
        raise _refusal(line, "a wildcard, except a final `/**`", "name a file or a whole directory")
    if path.startswith("/proc/self"):
        raise _refusal(line, "a path that differs for each process", "write `/proc/**`")
    # The runtime opens each path at each start, so one that is missing now may still work.
    if not line.is_stored and not os.path.exists(path):
        raise _refusal(line, f"{path}, which doesn't exist", "create it first")
    if os.path.isdir(path) and not is_subtree(pattern):
        raise _refusal(line, "a directory without its contents", f"write `{path.rstrip('/')}/**`")


def can_express_constant(path: str, families: Family, writes: bool) -> bool:
    """Whether Landlock can allow a path from the program's code.

    A file that is only read may be missing, since there is then nothing to allow.
    """
    return (
        path.startswith("/")
        and not path.startswith("/proc/self")
        and not os.path.isdir(path)
        and families in (Family.OPEN, Family.TRUNCATE, Family.EXEC)
        and (os.path.exists(path) or not writes)
    )


def can_express_pattern(pattern: str, creates: bool) -> bool:
    path = landlock_path(pattern)
    return path is not None and (not creates or os.path.exists(path))


def is_unseen(family: Family) -> bool:
    return bool(family & METADATA)


def is_allowed_everywhere(meta: MetaPolicy, family: Family) -> bool:
    """Whether an entry lets any caller make a family's changes on `/**`."""
    return any(
        family in entry.families and Access.WRITE in entry.access and not entry.caller
        for entry in meta.entries
        if f"/{ANY_NAMES}" in entry.targets
    )


def lapse_warnings(meta: MetaPolicy, families: Family) -> Iterator[str]:
    # Landlock's rules attach to inodes, and the kernel makes new ones for /proc after it has
    # dropped the old from its cache.
    for entry in meta.entries:
        is_inside_proc = entry.written.startswith("/proc/") and entry.written != "/proc/**"
        if entry.families & families and is_inside_proc:
            yield (
                f"{entry.line}: Landlock's rule for {entry.written} can lapse when memory is "
                f"short, and opening then fails; write `/proc/**`, or use `paths: exact`"
            )
