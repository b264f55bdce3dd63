"""Collects the paths and addresses that restricted calls may use.

They come from the meta-policy's entries, the program's constant paths, base.yaml, and the files
that libc opens by itself.
"""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from policygen.errors import AscError
from policygen.limits import MAX_ALLOWANCES
from policygen.metapolicy import landlock
from policygen.metapolicy.addresses import Network
from policygen.metapolicy.document import Line
from policygen.metapolicy.entries import Entry
from policygen.metapolicy.landlock_sockets import directory_around, takes_address
from policygen.metapolicy.language import SHIPPED, MetaPolicy, read_meta_policy
from policygen.metapolicy.patterns import ANY_NAMES, covers, escape, is_subtree, matches
from policygen.metapolicy.sensitive import why_sensitive
from policygen.metapolicy.symlinks import LinkResolver
from policygen.policy.rules import Clause, Constant, RuleNote, Span
from policygen.policy.services import ServicePaths
from policygen.program.modules import ProcessImage
from policygen.rules import libc_files
from policygen.rules.landlock_share import LandlockShare
from policygen.rules.libc_files import LibcFiles, function_that_needs
from policygen.rules.origins import Analysis, Origin
from policygen.syscalls.operations import (
    FILES,
    MOVERS,
    NO_ACCESS,
    SOCKETS,
    Access,
    Family,
    access_words,
)


def _name_for_rules(path: str) -> str:
    """Replaces this process's directory in /proc with /proc/self, which is what rules match."""
    own = os.path.realpath("/proc/self")
    return "/proc/self" + path.removeprefix(own) if f"{path}/".startswith(f"{own}/") else path


def link_resolver(meta: MetaPolicy) -> LinkResolver:
    """Returns a resolver that distrusts symlinks wherever the policy lets the program make one."""
    link_makers = (e for e in meta.entries if e.families & MOVERS and e.access & Access.WRITE)
    return LinkResolver(t for entry in link_makers for t in entry.targets if isinstance(t, str))


class Allowances:
    """Builds the clauses for the table, and the notes that `asc show` prints about them."""

    def __init__(self, meta: MetaPolicy, share: LandlockShare) -> None:
        self._landlocked = share.landlocked
        self._restricted = meta.restricted_families & ~share.unchecked
        self._links = link_resolver(meta)
        self.clauses: list[Clause] = []
        self.notes: list[RuleNote] = []

    def add_entry(self, entry: Entry, callers: tuple[Span, ...]) -> None:
        targets = [found for target in entry.targets for found in self._resolve(target, entry.line)]
        is_landlocked_file = entry.families & self._landlocked & ~SOCKETS
        if targets and isinstance(targets[0], str) and is_landlocked_file:
            landlock.check_expressible(targets[0], entry.line)
        patterns = [target for target in targets if isinstance(target, str)]
        exists = any(os.path.exists(landlock.landlock_path(pattern) or "") for pattern in patterns)
        clause = Clause(None, str(entry.line), entry.families, entry.access, callers)
        clause = replace(
            clause, is_explicit=True, is_expected=exists, has_no_scripts=entry.is_own_file
        )
        shown = entry.written
        if patterns and patterns[0] != shown.removeprefix("unix:"):
            shown += f" -> {patterns[0]}"
        self._add(clause, targets, "allow", entry.call, shown, entry.caller or "")

    def add_constants(
        self, origin: Origin, caller: str | None, with_sensitive: bool
    ) -> dict[str, Access]:
        """Allows the constant paths that an origin uses.

        Returns the paths that stay refused, because Landlock can't express them and no entry covers
        them.
        """
        family, values, left_out = origin.family, origin.values, dict[str, Access]()
        callers = tuple((a, a) for a in sorted(origin.returns)) if caller else ()
        source = origin.point.module.describe(origin.point.address)
        for text, access in sorted(values.constants.items()):
            if not with_sensitive and why_sensitive(text, Access.WRITE in access):
                continue
            targets: list[str | Constant | Network] = [*self._as_constants(text)]
            if landlock.is_unseen(family) and Family.OPEN in self._landlocked:
                # The tracer can't tell where Landlock lets the program make symlinks, so it must
                # not trust a spelling.
                targets = [found.pattern for found in self._as_constants(text) if found.pattern]
            elif family & self._landlocked:
                is_expressible = (
                    takes_address(escape(text), family)
                    if family & SOCKETS
                    else landlock.can_express_constant(text, family, Access.WRITE in access)
                )
                if not is_expressible or not self._has_trusted_links(text):
                    if not self._covers(text, family, access):
                        left_out[text] = access
                    continue
                targets = [*self._resolve_quietly(escape(os.path.normpath(text)))]
            clause = Clause(None, source, family, access, callers)
            self._add(clause, targets, "constant", str(family.name).lower(), text, caller or "")
        return left_out

    def _as_constants(self, text: str) -> Iterator[Constant]:
        """Pairs a constant path with each pattern that its resolved name may match."""
        names = [escape(name) for name in text.split("/") if name not in ("", ".")]
        if text.startswith("/"):
            yield from (Constant(text, p) for p in self._resolve_quietly("/" + "/".join(names)))
        else:
            yield Constant(text, f"/**/{names[-1]}" if names and names[-1] != ".." else "")

    def add_base(self, image: ProcessImage) -> None:
        """Allows what base.yaml lists, and lets the program open its analysed libraries."""
        base = read_meta_policy((SHIPPED / "base.yaml").resolve())
        for entry in base.entries:
            # A base entry lets a file be opened, but not removed or replaced.
            families = entry.families & ~(FILES ^ Family.OPEN)
            targets: list[str | Constant | Network] = [
                found
                for target in entry.targets
                for found in (
                    self._resolve_quietly(target) if isinstance(target, str) else [target]
                )
            ]
            if families & self._landlocked & SOCKETS:
                # A name service makes its socket again when it restarts.
                targets = [directory_around(t) if isinstance(t, str) else t for t in targets]
            elif families & self._landlocked:
                targets = [t for t in targets if isinstance(t, str) and landlock.landlock_path(t)]
            clause = Clause(None, str(entry.line), families, entry.access)
            self._add(clause, targets, "base", entry.call, entry.written, "")
        self._add_libraries(image)

    def add_service(self, paths: ServicePaths, image: ProcessImage, may_execute: bool) -> None:
        """Allows what the runtime of a service copy needs when it starts under these rules.

        policygen/detours/descendants.py adds what its admission needs where there is no tracer.
        """

        def allow(call: str, clause: Clause, path: Path, suffix: str = "") -> None:
            pattern = escape(str(path)) + suffix
            self._add(clause, [*self._resolve_quietly(pattern)], "service", call, pattern, "")

        source, subtree = "a service copy", f"/{ANY_NAMES}"
        # A refresh replaces the stamps and the copies, and Landlock's rule for a file would lapse.
        allow("open", Clause(None, source, Family.OPEN, Access.READ), paths.root, subtree)
        allow("connect", Clause(None, source, Family.CONNECT, Access.REACH), paths.refresh_socket)
        if not may_execute:
            return
        executing = Clause(None, source, Family.EXEC, Access.EXECUTE, has_no_scripts=True)
        allow("exec", executing, paths.root, subtree)
        # An upgrade of libc replaces the loader, which can run any file in its directory anyway.
        if image.loader and Family.EXEC & self._landlocked:
            allow("exec", executing, image.loader.path.resolve().parent, subtree)

    def add_libc_files(self, analysis: Analysis, with_sensitive: bool) -> list[str]:
        """Allows the files of the libc functions that the program uses, and returns warnings.

        Call this last, since it skips what the other clauses already allow.
        """
        needs = [*libc_files.LIBC_FILES]
        # sem_open creates a file under a random name, which no pattern can tell from other
        # semaphores. So allowing one semaphore means allowing them all.
        if self._allows_a_semaphore():
            needs.append(libc_files.NEW_SEMAPHORES)
        warnings: list[str] = []
        for files in needs:
            writes = Access.WRITE in files.access
            if not with_sensitive and any(why_sensitive(path, writes) for path in files.patterns):
                continue
            is_restricted = files.families & self._restricted
            if is_restricted and (function := function_that_needs(files, analysis)):
                warnings += self._add_for_function(files, function)
        for files in libc_files.PASSWORD_FILES if Family.OPEN & self._restricted else ():
            path, function = files.patterns[0], function_that_needs(files, analysis)
            if function and not any(self._lets_read(path, clause) for clause in self.clauses):
                warnings.append(
                    f"it can call {function}, which fails unless a rule lets it read {path}"
                )
        return warnings

    def _lets_read(self, path: str, clause: Clause) -> bool:
        pattern = clause.target.pattern if isinstance(clause.target, Constant) else clause.target
        return isinstance(pattern, str) and Access.READ in clause.access and matches(pattern, path)

    def _allows_a_semaphore(self) -> bool:
        targets = (
            c.target for c in self.clauses if c.families & Family.OPEN and Access.WRITE in c.access
        )
        names = (target.text if isinstance(target, Constant) else target for target in targets)
        return any(str(name).startswith(libc_files.SEMAPHORE_PREFIX) for name in names)

    def _add_for_function(self, files: LibcFiles, function: str) -> Iterator[str]:
        """Allows the files that one libc function needs, and yields warnings about them."""
        is_landlocked, writes = files.families & self._landlocked, Access.WRITE in files.access
        widening = files.widening if is_landlocked else None
        call = "connect" if files.families == Family.CONNECT else "open"
        clause = Clause(
            None, f"libc's {function}", files.families, files.access, only_lists=files.only_lists
        )
        for pattern in [widening.pattern] if widening else files.patterns:
            if self._covers(pattern, files.families, files.access):
                continue
            if files.excess and self._is_left_to_callers(pattern, files.access):
                continue
            if is_landlocked and not landlock.can_express_pattern(pattern, files.creates):
                yield (
                    f"{function} creates {pattern}, which Landlock can't express and will refuse; "
                    f"allow its directory, or use `paths: exact`"
                )
                continue
            self._add(clause, [*self._resolve_quietly(pattern)], "library", call, pattern, "")
            if widening:
                yield (
                    f"for {function}, Landlock has to allow {pattern}, so it may "
                    f"{widening.excess}; `paths: exact` can avoid this"
                )
            elif files.excess:
                yield (
                    f"for {function}, it gets {pattern}, so it may {files.excess}; to keep that to "
                    f"one place, allow {pattern} with a `caller`"
                )
            elif reason := why_sensitive(pattern, writes):
                yield f"it can call {function}, so it may use {pattern}: {reason}"

    def _is_left_to_callers(self, pattern: str, access: Access) -> bool:
        """Whether an entry reserves this pattern for a `caller`, which a wider rule would undo."""
        wanted = self._resolve_quietly(pattern)[0]
        entries = (c for c in self.clauses if c.is_explicit and c.families & Family.OPEN)
        return any(
            c.callers and access in c.access and covers(str(c.target), wanted) for c in entries
        )

    def _has_trusted_links(self, path: str) -> bool:
        try:
            self._links.resolve(escape(os.path.normpath(path)), Line(SHIPPED, 0, ""))
        except AscError:
            return False
        return True

    def _covers(self, path: str, family: Family, access: Access) -> bool:
        """Whether the clauses so far give every caller this access to the path."""
        wanted = _name_for_rules(os.path.realpath(path)) if path.startswith("/") else ""
        for clause in reversed(self.clauses):
            is_for_all = family in clause.families and not (clause.callers or clause.only_lists)
            if is_for_all and isinstance(clause.target, str) and covers(clause.target, wanted):
                access &= ~clause.access
            if not access:
                return True
        return False

    def _add_libraries(self, image: ProcessImage) -> None:
        for module in image.modules[1:] if Family.OPEN & self._restricted else ():
            path = str(module.path.resolve())
            clause = Clause(None, "the analysis", Family.OPEN, Access.READ)
            if not self._covers(path, Family.OPEN, Access.READ):
                self._add(clause, [escape(path)], "library", "open", path, "")
        # Landlock checks the execution of a dynamic program's loader as well.
        if image.loader and Family.EXEC & self._landlocked:
            path = str(image.loader.path.resolve())
            clause = Clause(None, "the analysis", Family.EXEC, Access.EXECUTE)
            self._add(clause, [escape(path)], "library", "exec", path, "")

    def _resolve(self, target: str | Network, line: Line) -> Iterator[str | Constant | Network]:
        yield from self._links.resolve(target, line) if isinstance(target, str) else [target]

    def _resolve_quietly(self, pattern: str) -> list[str]:
        """Resolves the pattern's symlinks, or keeps the pattern if one of them can't be trusted."""
        with contextlib.suppress(AscError):
            return self._links.resolve(pattern, Line(SHIPPED, 0, ""))
        return [pattern]

    def _add(
        self,
        clause: Clause,
        targets: list[str | Constant | Network],
        kind: str,
        call: str,
        shown: str,
        caller: str,
    ) -> None:
        """Adds a copy of `clause` for each target. The other arguments make its note."""
        if not clause.families & self._restricted or (not targets and kind != "allow"):
            return
        for target in targets:
            if clause.families & self._landlocked and landlock.is_symlink(str(target)):
                continue
            whole = Access.SUBTREE if isinstance(target, str) and is_subtree(target) else NO_ACCESS
            self.clauses.append(replace(clause, target=target, access=clause.access | whole))
        if len(self.clauses) > MAX_ALLOWANCES:
            raise AscError(
                f"the policy has more allowances than the limit of {MAX_ALLOWANCES:,}",
                "cover more paths with one pattern",
            )
        enforcer = "landlock" if clause.families & self._landlocked else "tracer"
        access = ", ".join(access_words(clause.access))
        self.notes.append(RuleNote(kind, call, shown, access, caller, clause.source, enforcer))
