"""Turns what a service has used into the few entries that its meta-policy still lacks."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path, PurePath

from policygen.errors import AscError
from policygen.learning.landlock_patterns import ALL_OF_PROC, nearest_pattern
from policygen.learning.observations import Observation, Run
from policygen.learning.risk import is_shared
from policygen.learning.service_addresses import NAME_SERVERS, lasting_address
from policygen.learning.service_directories import (
    READ_WRITE,
    ServiceDirectories,
    is_common,
    subtree,
)
from policygen.learning.update import question_comment
from policygen.learning.wildcards import pattern_for
from policygen.metapolicy.addresses import Network, read_address
from policygen.metapolicy.document import NOWHERE
from policygen.metapolicy.editing import entry_text
from policygen.metapolicy.entries import NOTHING, Entry
from policygen.metapolicy.holes import rule_name
from policygen.metapolicy.landlock import is_unseen, landlock_path
from policygen.metapolicy.landlock_sockets import takes_address, wider_address
from policygen.metapolicy.patterns import (
    ANY_NAMES,
    check_pattern,
    covers,
    escape,
    is_subtree,
    split_literal,
)
from policygen.metapolicy.sensitive import why_sensitive
from policygen.metapolicy.symlinks import LinkResolver
from policygen.syscalls.operations import FILES, MOVERS, NO_ACCESS, SOCKETS, Access, Family

# An upgrade may rename a directory such as /etc/python3.11 or /opt/shop-2.4.1.
_VERSIONED = re.compile(r"(/(?:etc|opt|usr/share)/[a-z][a-z_-]+)[0-9]+(?:\.[0-9]+)+(/\*\*)")
_DYNAMIC_IDS = range(61184, 65520)
# Each renewal of a certificate writes its files under the next number.
_RENEWED = re.compile(r"(/etc/letsencrypt/archive/[^/]+/[a-z]+)[0-9]+(\.pem)")


class Reason(Enum):
    """Why an entry is there. Each value is the comment above a group of entries."""

    OWN = "These directories belong to the unit or to its packages."
    USED = "It used these files, or others in these directories."
    SECRET = "It read these sensitive files while it started."
    RAN = "It ran these programs. The other rules bind them too."
    REACHED = "It used these addresses."
    RESOLVER = "The name servers may change."
    PROC = "Landlock has no lasting rule for only a part of /proc."
    UNUSED = "It needed nothing else of these."


@dataclass(frozen=True)
class Rule:
    families: Family
    pattern: str
    access: Access

    def targets(self) -> tuple[str | Network, ...]:
        """Raises AscError if no entry can spell the pattern."""
        if not self.families & SOCKETS:
            return (check_pattern(self.pattern, NOWHERE),)
        found = read_address(self.pattern, NOWHERE, [])
        return (found,) if isinstance(found, str) else found


def _includes(wide: str | Network, narrow: str | Network) -> bool:
    if isinstance(wide, str) or isinstance(narrow, str):
        return isinstance(wide, str) and isinstance(narrow, str) and covers(wide, narrow)
    has_ports = wide.first_port <= narrow.first_port and narrow.last_port <= wide.last_port
    return has_ports and narrow.hosts.subnet_of(wide.hosts)


def _resolved(target: str | Network) -> list[str] | list[Network]:
    if not isinstance(target, str):
        return [target]
    try:
        return LinkResolver(writable=()).resolve(target, NOWHERE)
    except AscError:
        return [target]


def _without_dynamic_ids(pattern: str) -> str:
    """systemd may give a service with DynamicUser= another user id at each start."""
    number = r"(?<![0-9*])[0-9]{5}(?![0-9*])"
    return re.sub(number, lambda found: "*" if int(found[0]) in _DYNAMIC_IDS else found[0], pattern)


class ServiceRules:
    """Collects entries for the `restricted` families, beyond the `entries` that a policy has."""

    def __init__(
        self,
        entries: Sequence[Entry],
        restricted: Family,
        directories: ServiceDirectories,
        for_landlock: bool,
    ) -> None:
        self._restricted, self._directories = restricted, directories
        self._for_landlock = for_landlock
        # An entry that Landlock can't take leaves the addresses to the tracer, which is exact.
        self._has_only_ports = for_landlock and all(
            takes_address(target, family)
            for entry in entries
            for family in entry.families & SOCKETS
            for target in entry.targets
        )
        self._named = Family(sum({family for entry in entries for family in entry.families}))
        self._allowed = [
            (entry.families, found, entry.access)
            for entry in entries
            if not entry.caller
            for target in entry.targets
            for found in _resolved(target)
        ]
        self._added: dict[Rule, Reason] = {}
        self.questions: dict[Rule, str] = {}

    @property
    def secrets(self) -> list[str]:
        return sorted(r.pattern for r, reason in self._added.items() if reason == Reason.SECRET)

    def add_directories(self, directories: dict[Path, Access]) -> None:
        for directory, access in directories.items():
            self._add(Rule(FILES, subtree(directory), access), Reason.OWN)

    def add_unlogged(self) -> None:
        """Adds what every run may use without an entry, but only for as long as nothing changes."""
        self._add(Rule(Family.CONNECT, NAME_SERVERS, Access.REACH), Reason.RESOLVER)
        if self._for_landlock:
            self._add(Rule(FILES, ALL_OF_PROC, Access.READ), Reason.PROC)

    def ask_for_replaced_files(self) -> None:
        """A program that starts later under the same Landlock rules reads libc's files again."""
        self.questions[Rule(FILES, subtree(PurePath("/etc")), Access.READ)] = (
            "once /etc/passwd or /etc/hosts is replaced, its programs can't read that file until "
            "it restarts, unless they may read all of /etc, including /etc/shadow"
        )

    def add_run(self, run: Run, is_startup: bool) -> None:
        """Adds a run whose scopes each have a single family."""
        for seen in sorted(run.observations, key=lambda o: (o.target, o.scope, o.access)):
            family = seen.scope.families
            if family & SOCKETS:
                self._add_address(seen, run)
            elif not seen.target.startswith("/") or (self._for_landlock and is_unseen(family)):
                continue
            elif family == Family.EXEC:
                self._add_program(seen.target)
            else:
                for access in seen.access & READ_WRITE:
                    self._add_file(seen, access, run, is_startup)

    def lines(self, content: str) -> Iterator[str]:
        """Yields the new lines for `allow`. `content` is the text that they will be added to."""
        groups: dict[Reason, list[Rule]] = {reason: [] for reason in Reason}
        for rule, reason in self._merged().items():
            groups[reason].append(rule)
        named = self._named | Family(sum({f for rule in self._added for f in rule.families}))
        unused = {rule_name(family, self._restricted)[1] for family in self._restricted & ~named}
        groups[Reason.UNUSED] = [Rule(families, NOTHING, NO_ACCESS) for families in unused]
        for reason, rules in groups.items():
            if rules:
                yield f"# {reason.value}"
                yield from sorted(map(self._line, rules))
        for rule, why in self.questions.items():
            if self._line(rule) not in content:
                yield from (question_comment(why), f"# {self._line(rule)}")

    def _line(self, rule: Rule) -> str:
        call, families = rule_name(rule.families, self._restricted)
        return entry_text(call, families, rule.pattern, rule.access, None)

    def _merged(self) -> dict[Rule, Reason]:
        """Joins the rules for one pattern, and drops those that a later one has made needless."""
        joined: dict[tuple[Family, str], tuple[Access, Reason]] = {}
        for rule, reason in self._added.items():
            others = [other for other in self._added if other.pattern != rule.pattern]
            allowed = [(o.families, target, o.access) for o in others for target in o.targets()]
            if self._lacks(rule, allowed):
                access, first = joined.get((rule.families, rule.pattern), (NO_ACCESS, reason))
                joined[rule.families, rule.pattern] = access | rule.access, first
        return {Rule(*key, access): reason for key, (access, reason) in joined.items()}

    @staticmethod
    def _lacks(rule: Rule, allowed: list[tuple[Family, str | Network, Access]]) -> bool:
        return not all(
            any(
                rule.families in families and access in given and _includes(wide, target)
                for families, wide, given in allowed
            )
            for target in rule.targets()
            for access in rule.access
        )

    def _needs(self, rule: Rule) -> bool:
        try:
            return bool(rule.families & self._restricted) and self._lacks(rule, self._allowed)
        except AscError:
            return True

    def _add(self, rule: Rule, reason: Reason) -> None:
        if not self._needs(rule):
            return
        versioned = _VERSIONED.fullmatch(rule.pattern)
        if versioned and rule.access == Access.READ and not self._for_landlock:
            rule = replace(rule, pattern=f"{versioned[1]}*.*{versioned[2]}")
        try:
            self._allowed += ((rule.families, target, rule.access) for target in rule.targets())
        except AscError:
            self.questions[rule] = "no rule can spell this name, so put a wildcard in it"
        else:
            self._added[rule] = reason

    def _add_address(self, seen: Observation, run: Run) -> None:
        family, target = seen.scope.families, seen.target
        is_named = target.startswith(("/", "@"))
        if not self._needs(Rule(family, escape(target) if is_named else target, Access.REACH)):
            return
        if why := why_sensitive(target, False):
            self.questions[Rule(family, escape(target), Access.REACH)] = why
            return
        if is_named:
            own = family == Family.BIND and self._directories.own(PurePath(target), Access.WRITE)
            pattern = own or _without_dynamic_ids(pattern_for(target, Access.REACH, run))
        else:
            pattern = lasting_address(target, family == Family.BIND, target in run.sent_to)
        rule = Rule(family, pattern, Access.REACH)
        if self._has_only_ports:
            with contextlib.suppress(AscError):
                rule = replace(rule, pattern=wider_address(rule.targets()[0], family) or pattern)
        whole = landlock_path(rule.pattern) if is_named and rule.pattern != pattern else None
        if whole and is_shared(whole):
            self.questions[rule] = f"Landlock can allow {pattern} only with all of {whole}"
        else:
            self._add(rule, Reason.REACHED)

    def _add_program(self, path: str) -> None:
        self._add(Rule(Family.EXEC, escape(path), Access.EXECUTE), Reason.RAN)
        if self._for_landlock:
            # Landlock lets only a readable file run, and an upgrade replaces that file.
            is_packaged = path.startswith("/usr/")
            pattern = subtree(PurePath(path).parent) if is_packaged else escape(path)
            self._add(Rule(FILES, pattern, Access.READ), Reason.RAN)

    def _add_file(self, seen: Observation, access: Access, run: Run, is_startup: bool) -> None:
        family, path = seen.scope.families, PurePath(seen.target)
        is_whole = Access.SUBTREE in seen.access
        if not self._needs(Rule(family, subtree(path) if is_whole else escape(str(path)), access)):
            return
        # Unlike the tracer, Landlock lets an unreadable file get another name in its directory.
        is_moved = family & MOVERS and access == Access.READ and is_common(path.parent)
        if self._for_landlock and is_moved:
            return
        families = rule_name(family, self._restricted)[1]
        if own := self._directories.own(path, access):
            self._add(Rule(families, own, access), Reason.OWN)
        elif why := why_sensitive(seen.target, access == Access.WRITE):
            pattern = escape(seen.target)
            if not self._for_landlock and (renewed := _RENEWED.fullmatch(pattern)):
                pattern = f"{renewed[1]}*{renewed[2]}"
            if is_startup and access == Access.READ:
                self._add(Rule(families, pattern, access), Reason.SECRET)
            else:
                self.questions[Rule(families, pattern, access)] = why
        else:
            rule = Rule(families, self._widened(seen, access, run), access)
            self._add_widened(rule, is_created=seen.target in run.created)

    def _widened(self, seen: Observation, access: Access, run: Run) -> str:
        path, is_whole = PurePath(seen.target), Access.SUBTREE in seen.access
        is_directory = is_whole or seen.scope.families == Family.MKDIR or os.path.isdir(path)
        lasting = _without_dynamic_ids(pattern_for(seen.target, seen.access, run))
        around = self._directories.around(path, access, is_directory)
        if not around:
            is_written = access == Access.WRITE or seen.target in run.created
            is_renamed = is_written and not self._for_landlock
            return self._directories.with_successors(lasting) if is_renamed else lasting
        if not is_subtree(around):
            return around
        # The directory's own name may differ at the next start.
        return "/".join([*lasting.split("/")[: around.count("/")], ANY_NAMES])

    def _add_widened(self, rule: Rule, is_created: bool) -> None:
        names, rest = split_literal(rule.pattern)
        directory = PurePath("/", *names)
        why = None
        if rest and not rest[0].strip(".*") and is_common(directory) and names[:1] != ["proc"]:
            is_harmless = names[:1] == ["sys"] or names == ["dev", "pts"]
            why = None if is_harmless else f"it covers all of {directory}, which others use too"
        if self._for_landlock and not why:
            nearest = nearest_pattern(rule.pattern, Access.WRITE if is_created else rule.access)
            if nearest.is_shared:
                whole = landlock_path(nearest.pattern)
                why = f"Landlock can allow {rule.pattern} only with all of {whole}"
            rule = replace(rule, pattern=nearest.pattern)
        if why:
            self.questions[rule] = why
        else:
            self._add(rule, Reason.USED)
