"""Writes logged refusals into a meta-policy as comments, since each may have been an attack."""

import glob
import os
from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import IPv6Address, ip_address

from policygen.learning.observations import Observation, Run, Scope
from policygen.learning.wildcards import pattern_for
from policygen.metapolicy import libraries
from policygen.metapolicy.addresses import Network
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import Editor, entry_text, printable, quoted
from policygen.metapolicy.entries import Entry
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy
from policygen.metapolicy.lists import Item, with_items, with_lines
from policygen.metapolicy.patterns import matches
from policygen.metapolicy.sensitive import why_sensitive
from policygen.syscalls.operations import NO_ACCESS, Access

_ADVICE = "# SUGGESTED: this was refused. If it was no attack, use:"


@dataclass
class Suggestions:
    """The meta-policy's new text, which allows nothing more than the old one."""

    text: str
    added: int = 0
    warnings: list[str] = field(default_factory=list)


def _covers(allowed: str | Network, target: str) -> bool:
    if isinstance(allowed, str):
        return matches(allowed, target)
    host, _, port = target.rpartition(":")
    try:
        address, number = ip_address(host.strip("[]")), int(port)
    except ValueError:
        return False
    mapped = address if address.version == 6 else IPv6Address(f"::ffff:{address}")
    return mapped in allowed.hosts and allowed.first_port <= number <= allowed.last_port


def _still_missing(seen: Observation, entries: tuple[Entry, ...]) -> Access:
    """The log also has refusals from before the meta-policy's last change."""
    missing = seen.access & ~Access.SUBTREE
    for entry in entries:
        applies = seen.scope.families in entry.families and entry.caller in (
            None,
            seen.scope.caller,
        )
        if applies and any(_covers(allowed, seen.target) for allowed in entry.targets):
            missing &= ~entry.access
    return missing


def _entries(run: Run, meta: MetaPolicy) -> dict[str, str]:
    """Returns each entry's line with the comment that goes above it."""
    wanted: dict[tuple[Scope, str], Access] = defaultdict(lambda: NO_ACCESS)
    cautions: dict[str, str | None] = {}
    for seen in run.observations:
        if seen.scope.families & meta.restricted_families and (
            missing := _still_missing(seen, meta.entries)
        ):
            pattern = seen.pattern or pattern_for(seen.target, seen.access, run)
            wanted[seen.scope, pattern] |= missing
            reason = why_sensitive(seen.target, Access.WRITE in missing)
            cautions[pattern] = cautions.get(pattern) or reason
    lines = {}
    for (scope, pattern), access in sorted(wanted.items()):
        line = entry_text(scope.call, scope.families, pattern, access, scope.caller or None)
        caution = cautions[pattern]
        lines[line] = _ADVICE.replace(".", f", and {printable(caution)}.") if caution else _ADVICE
    return lines


def _with_libraries(document: Document, scope: libraries.Scope, values: list[str]) -> Document:
    if scope != libraries.Scope.AUTOMATIC:
        return with_items(document, "libraries", [Item(v, question=_ADVICE) for v in values])
    # Even a list of nothing but comments would change what the program may load.
    line = f"# libraries: [{', '.join([libraries.INSTALLED, *values])}]"
    return with_lines(document, [_ADVICE, line])


def suggest(document: Document, run: Run) -> Suggestions:
    """Adds a commented-out line for each refusal, unless the text allows it or has that line."""
    meta, old_text = parse_meta_policy(document, may_have_holes=True), document.content
    files = {library for library in run.libraries if library.startswith("/")}
    files = {file for file in files if not file.endswith(" (deleted)")}
    is_open = meta.libraries.scope == libraries.Scope.ANY
    unlisted = [] if is_open else sorted(files.difference(meta.libraries.listed))
    paths = [value for file in unlisted if (value := quoted(glob.escape(file))) not in old_text]
    unknown = [] if is_open else sorted(run.symbols.difference(meta.symbols))
    names = [value for name in unknown if (value := quoted(name)) not in old_text]
    children = []
    if meta.children:
        run.leave_execs_to_children()
        listed = set(map(os.path.realpath, meta.children.paths))
        others = sorted(path for path in run.executed if os.path.realpath(path) not in listed)
        children = [value for path in others if (value := quoted(path)) not in old_text]
    entries = {line: note for line, note in _entries(run, meta).items() if line not in old_text}

    if paths:
        document = _with_libraries(document, meta.libraries.scope, paths)
    if names:
        document = with_items(document, "symbols", [Item(n, question=_ADVICE) for n in names])
    if children:
        document = with_items(document, "children", [Item(c, question=_ADVICE) for c in children])
    text = document.content
    if entries:
        editor = Editor(document)
        editor.append(each for line, note in entries.items() for each in (note, f"# {line}"))
        text = editor.text()
    warnings = [
        f"{lost} has no file that could be listed" for lost in sorted(run.libraries - files)
    ]
    warnings += (f"no entry can allow {refusal}" for refusal in sorted(run.other_refusals))
    return Suggestions(text, sum(map(len, (paths, names, children, entries))), warnings)
