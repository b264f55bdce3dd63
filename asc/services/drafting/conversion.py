"""Rewrites a meta-policy so that Landlock can enforce it, and says how the result differs."""

import glob
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from policygen.landlock_abi import Abi
from policygen.learning.landlock_patterns import Nearest, nearest_pattern
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import Editor, entry_text
from policygen.metapolicy.entries import NOTHING, Entry
from policygen.metapolicy.landlock import METADATA, is_allowed_everywhere
from policygen.metapolicy.landlock_sockets import socket_differences, takes_address, wider_address
from policygen.metapolicy.language import MetaPolicy, parse_meta_policy
from policygen.metapolicy.lists import Item, with_items, with_lines, without_key
from policygen.metapolicy.patterns import ANY_NAMES, covers, escape, is_subtree, matches
from policygen.phrases import listing
from policygen.syscalls.operations import (
    FILES,
    NO_ACCESS,
    NO_FAMILY,
    SOCKETS,
    Access,
    Family,
    numbers_in,
)

EVERYWHERE = f"/{ANY_NAMES}"
# Services keep single files in these directories. No other shared one is ever given.
_SHARED_ON_REQUEST = frozenset(
    path + EVERYWHERE
    for path in ("/run", "/run/lock", "/tmp", "/var/tmp", "/dev/shm", "/var/log", "/var/lib/misc")
)
_LAPSE = "once a file with a rule of its own is replaced, such as /etc/hosts, it needs a restart"


@dataclass(frozen=True)
class Terms:
    """What a conversion may assume and do."""

    abi: int  # This is the version of the kernel's Landlock.
    may_trace: bool  # The tracer may keep what that version can't take.
    may_share: bool  # The service may get a whole directory that others use too.
    changes: Family = NO_FAMILY  # It is known to use these of the `METADATA` families.


@dataclass(frozen=True)
class Conversion:
    document: Document
    differences: list[str]  # Each is a clause about the service.


class _Rule(NamedTuple):
    """One kind of access to one pattern."""

    families: Family
    access: Access
    pattern: str

    @property
    def verb(self) -> str:
        verbs = {Family.CONNECT: "connect to", Family.BIND: "bind"}
        return verbs.get(self.families) or _name(self.access)

    @property
    def is_part_of_open(self) -> bool:
        return self.families != FILES and self.families in FILES

    def covers(self, other: "_Rule") -> bool:
        is_path = self.pattern.startswith("/") and other.pattern.startswith("/")
        is_alike = (self.families, self.access) == (other.families, other.access)
        return self == other or (is_alike and is_path and covers(self.pattern, other.pattern))


def _name(flag: Family | Access) -> str:
    return str(flag.name).lower()


def _rules_of(entry: Entry) -> Iterator[_Rule]:
    for families in [FILES] if entry.families == FILES else entry.families:
        yield from (_Rule(families, access, entry.written) for access in entry.access)


def _lines(rules: Iterable[_Rule]) -> Iterator[str]:
    joined: dict[tuple[Family, str], Access] = defaultdict(lambda: NO_ACCESS)
    for rule in rules:
        joined[rule.families, rule.pattern] |= rule.access
    for (families, pattern), access in joined.items():
        call = "open" if families == FILES else _name(families)
        yield entry_text(call, families, pattern, access, None)


def _present_matches(pattern: str) -> list[str]:
    """Spells out a pattern such as `/opt/shop-*/**` or `/etc/shop*` by what exists now."""
    head, tail = (pattern[: -len(EVERYWHERE)], EVERYWHERE) if is_subtree(pattern) else (pattern, "")
    found = glob.glob(glob.escape(head).replace("[*]", "*"), include_hidden=True)
    present = (escape(path) + tail for path in sorted(found) if matches(head, path))
    # Landlock would give a directory with all that it holds, which the pattern doesn't cover.
    return [each for each in present if nearest_pattern(each, Access.READ) == Nearest(each)]


def _has_anchor(node: Node) -> bool:
    parts = () if isinstance(node, ScalarNode) else node.value
    inner = chain.from_iterable(parts) if isinstance(node, MappingNode) else parts
    return node.anchor is not None or any(map(_has_anchor, inner))


def why_not_landlock(meta: MetaPolicy) -> str | None:
    """Names a part of the policy that can't be converted."""
    if not meta.restricted:
        return "it has no path or address rules"
    if meta.kills_denied:
        return "it has `on_violation: kill`"
    if meta.needs_caller or any(entry.caller for entry in meta.entries):
        return "it has rules for a `caller`"
    if meta.restricted_families & FILES & ~METADATA and Family.OPEN not in meta.restricted:
        return "it has rules for only a part of `open`"
    if any(_has_anchor(entry.node) for entry in meta.entries):
        return "its entries have YAML anchors, which a conversion would break"
    return None


class _Converter:
    def __init__(self, document: Document, terms: Terms) -> None:
        self._editor, self._terms = Editor(document), terms
        self._meta = meta = parse_meta_policy(self._editor.document, is_stored=True)
        self._original = [rule for entry in meta.entries for rule in _rules_of(entry)]
        sockets = meta.restricted_families & SOCKETS
        self._ports = Family(sum(family for family in sockets if self._can_take(family)))
        self._dropped = NO_FAMILY if terms.may_trace else sockets & ~self._ports
        self._wider: dict[_Rule, list[str]] = defaultdict(list)
        self._narrower: list[str] = []

    def _can_take(self, family: Family) -> bool:
        targets = (t for e in self._meta.entries if e.families & family for t in e.targets)
        return self._terms.abi >= Abi.UDP and all(wider_address(t, family) for t in targets)

    def _widen(self, rule: _Rule, pattern: str) -> _Rule:
        wider, before = rule._replace(pattern=pattern), rule.pattern
        if rule.is_part_of_open:
            wider, before = wider._replace(families=FILES), f"{_name(rule.families)} {before}"
        if not any(given.covers(wider) for given in self._original):
            self._wider[wider].append(before)
        return wider

    def _nearest(self, pattern: str, access: Access) -> str | None:
        nearest = nearest_pattern(pattern, access)
        is_asked = self._terms.may_share and nearest.pattern in _SHARED_ON_REQUEST
        return None if nearest.is_shared and not is_asked else nearest.pattern

    def _for_path(self, rule: _Rule) -> Iterator[_Rule]:
        # A file that the service makes anew has no rule of its own, even for reading.
        is_written = rule._replace(access=Access.WRITE) in self._original
        made = self._nearest(rule.pattern, Access.WRITE) if is_written else None
        if nearest := made or self._nearest(rule.pattern, rule.access):
            yield self._widen(rule, nearest)
        elif rule.access != Access.WRITE and (found := _present_matches(rule.pattern)):
            yield from (rule._replace(pattern=pattern) for pattern in found)
            self._narrower.append(f"of {rule.pattern}, it may {rule.verb} only what exists now")
        else:
            self._narrower.append(f"it may no longer {rule.verb} {rule.pattern}")

    def _converted(self, rule: _Rule, entry: Entry) -> Iterator[_Rule]:
        family = rule.families
        if family & self._dropped:
            return
        if not family & ~METADATA:
            yield from [rule] if rule.pattern == EVERYWHERE else []
        elif not entry.targets:
            yield from [] if rule.is_part_of_open else [rule]
        elif not family & SOCKETS:
            yield from self._for_path(rule)
        elif family not in self._ports or all(takes_address(t, family) for t in entry.targets):
            yield rule
        else:
            wider = dict.fromkeys(str(wider_address(t, family)) for t in entry.targets)
            yield from (self._widen(rule, address) for address in wider)

    def _converted_item(self, item: list[Entry]) -> list[_Rule]:
        return [new for e in item for old in _rules_of(e) for new in self._converted(old, e)]

    def _convert_entries(self) -> None:
        items = [list(entries) for _, entries in groupby(self._meta.entries, lambda e: id(e.node))]
        results = list(map(self._converted_item, items))
        everything, written = {rule for rules in results for rule in rules}, set[_Rule]()
        for item, rules in zip(items, results, strict=True):
            if rules != [rule for entry in item for rule in _rules_of(entry)]:
                needed = (r for r in rules if not any(o.covers(r) for o in everything - {r}))
                lines = _lines(rule for rule in needed if rule not in written)
                self._editor.replace_item(item[0].node, lines, keeps_comments=True)
            written.update(rules)
        # `require` goes, so a family that only it has named needs an entry to stay restricted.
        named = Family(sum({family for rule in everything for family in rule.families}))
        unnamed = self._meta.restricted_families & ~(named | self._dropped | METADATA)
        families = {FILES if family & FILES else family for family in unnamed}
        self._editor.append(_lines(_Rule(f, NO_ACCESS, NOTHING) for f in sorted(families)))

    def _changes(self) -> tuple[Family, Family]:
        """Divides the families that Landlock doesn't see into those it needs, and the rest."""
        meta, needed = self._meta, self._terms.changes
        for entry in meta.entries:
            if entry.targets and not entry.families & ~METADATA:
                needed |= entry.families
        sees_truncate = self._terms.abi >= Abi.TRUNCATE or self._terms.may_trace
        unseen, unsettled = METADATA if sees_truncate else METADATA | Family.TRUNCATE, NO_FAMILY
        for family in meta.restricted_families & unseen:
            if numbers_in(family) - meta.denied.keys() and not is_allowed_everywhere(meta, family):
                unsettled |= family
        return unsettled & needed, unsettled & ~needed

    def _differences(self, free: Family, denied: Family) -> Iterator[str]:
        for rule, patterns in self._wider.items():
            yield f"it may {rule.verb} {rule.pattern}, not only {listing(set(patterns), shown=3)}"
        if free:
            yield f"it may call {listing(map(_name, free))} on any file that its user may change"
        if self._dropped:
            yield f"it may {' and '.join(map(_name, self._dropped))} anywhere"
        yield from socket_differences(self._ports)
        yield from self._narrower
        if denied:
            yield f"it may no longer call {listing(map(_name, denied))}"
        if Family.OPEN in self._meta.restricted:
            yield _LAPSE

    def result(self, comment: list[str]) -> Conversion:
        self._convert_entries()
        free, denied = self._changes()
        self._editor.append(_lines(_Rule(family, Access.WRITE, EVERYWHERE) for family in free))
        document = without_key(Document(self._editor.document.path, self._editor.text()), "require")
        if denied:
            document = with_items(document, "deny", [Item(_name(family)) for family in denied])
        if comment or not self._meta.landlock:
            document = with_lines(without_key(document, "paths"), [*comment, "paths: landlock"])
        return Conversion(document, list(self._differences(free, denied)))


def to_landlock(document: Document, terms: Terms, comment: list[str]) -> Conversion:
    """Converts a policy for which `why_not_landlock` has no answer. `comment` heads the new key."""
    return _Converter(document, terms).result(comment)
