"""Gives the children the `allow` entries without which a meta-policy's rules would stop them."""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from policygen.metapolicy.children import ChildList
from policygen.metapolicy.entries import Entry, Requirement
from policygen.metapolicy.language import SHIPPED, MetaPolicy, read_meta_policy
from policygen.metapolicy.patterns import escape, matches
from policygen.syscalls.operations import FILES, Access, Family


def _entry(listed: ChildList, path: str, call: str, families: Family, access: Access) -> Entry:
    # A child may have gone, or be installed together with this program.
    line = replace(listed.paths.get(path, listed.line), is_stored=True)
    return Entry(
        call, families, access, path, (escape(path),), None, line, listed.node, listed.node
    )


def _uncovered(paths: Iterable[str], entries: Iterable[Entry], access: Access) -> Iterator[str]:
    patterns = [t for e in entries if access in e.access for t in e.targets if isinstance(t, str)]
    for path in dict.fromkeys(paths):
        spellings = (path, os.path.realpath(path))
        if not any(matches(pattern, name) for pattern in patterns for name in spellings):
            yield path


def with_exec_entries(
    meta: MetaPolicy, listed: ChildList, paths: Iterable[str], own_paths: Collection[str]
) -> MetaPolicy:
    """Makes the list an `exec` rule. A child that an entry keeps to a `caller` stays so."""
    reserved = (entry for entry in meta.entries if entry.caller)
    unreserved = _uncovered(paths, reserved, Access.EXECUTE)
    new = (_entry(listed, path, "exec", Family.EXEC, Access.EXECUTE) for path in unreserved)
    new = (replace(entry, is_own_file=entry.written in own_paths) for entry in new)
    return replace(meta, entries=(*meta.entries, *new))


def with_open_entries(meta: MetaPolicy, listed: ChildList, paths: Iterable[str]) -> MetaPolicy:
    """Lets the children read their own code, if the meta-policy restricts `open`."""
    if Family.OPEN not in meta.restricted:
        return meta
    base = read_meta_policy((SHIPPED / "base.yaml").resolve())
    for_all = (entry for entry in (*base.entries, *meta.entries) if not entry.caller)
    unreadable = _uncovered(map(os.path.realpath, paths), for_all, Access.READ)
    new = (_entry(listed, path, "open", FILES, Access.READ) for path in unreadable)
    return replace(meta, entries=(*meta.entries, *new))


def for_learning(meta: MetaPolicy) -> MetaPolicy:
    """Returns a meta-policy under which an audited run logs each exec, listed or not."""
    if not meta.children or Family.EXEC in meta.restricted:
        return meta
    requirement = Requirement(Family.EXEC, binds_caller=False, line=meta.children.line)
    return replace(meta, requirements=(*meta.requirements, requirement))
