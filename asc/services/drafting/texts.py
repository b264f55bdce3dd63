"""Writes a service's meta-policy: the default one, the one for learning, and the learned one."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from asc.services.drafting.back_ends import Paths, choose, misfit
from asc.services.drafting.conversion import Terms, to_landlock
from asc.services.drafting.usage import Usage
from asc.store.ownership import untrusted_component
from policygen.landlock_abi import Abi
from policygen.learning.children import with_children
from policygen.learning.loads import LoadUpdate
from policygen.learning.service_directories import ServiceDirectories
from policygen.learning.service_rules import ServiceRules
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import Editor, printable
from policygen.metapolicy.entries import HOLE, NOTHING
from policygen.metapolicy.language import KEYS, MetaPolicy, parse_meta_policy
from policygen.metapolicy.libraries import Scope
from policygen.metapolicy.lists import key_lines, with_lines, without_key
from policygen.metapolicy.shipped import shipped_for, without_header
from policygen.phrases import listing
from policygen.syscalls.operations import FILES, NO_FAMILY, SOCKETS, Family
from policygen.syscalls.table import FAMILIES, NUMBERS, name_of

# These keys say which code the programs may run, so they hold under every back end.
_CODE_KEYS = ("libraries", "symbols", "name_services", "io_uring")
# A service may execute its own programs and change its open files without a rule, so only `deny`
# has those calls logged.
_LOG_EVERYTHING = """\
deny: [exec, chmod, chown, utimes, xattr]
allow:
  - {call: [open, exec], path: none}
  - {call: [connect, bind], address: none}
"""
_LACK = "has no path or address rules, because"
_LACK_NOTE = re.compile(rf"^ *# This policy {_LACK}(.*\n *#)*?.*\.\r?\n", re.MULTILINE)
_EXECUTES_ITSELF = (
    "It executes itself, perhaps at each reload. `children` would allow that only a limited "
    "number of times, so it has `exec` entries."
)


@dataclass(frozen=True)
class Draft:
    text: str
    warnings: list[str]
    differences: list[str]  # If only Landlock can serve, these say what that changes.


def _parsed(document: Document) -> MetaPolicy:
    return parse_meta_policy(document, may_have_holes=True, is_stored=True)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")


def _heading(unit: str) -> str:
    return (
        f"# This is the meta-policy of {printable(unit)}.\n"
        "# After an edit, run `asc service harden` on the unit again.\n"
    )


def default_text(unit: str) -> str:
    return (
        f"{_heading(unit)}"
        "# With no other key, each program may make only the system calls that its code makes.\n"
        "# To limit its files and addresses too, run `asc service learn` first.\n"
        "version: 1\n"
    )


def learning_text(existing: str | None, logs_paths: bool = True) -> str:
    """Returns the meta-policy under which a run in learning mode logs all that it uses."""
    document = Document(Path("the service's meta-policy"), existing or "version: 1")
    text = f"version: 1\n{key_lines(document, _CODE_KEYS)}"
    # No rule can stand beside `io_uring: allow`.
    has_ring = _parsed(Document(document.path, text)).io_uring
    return text + _LOG_EVERYTHING if logs_paths and not has_ring else text


def _denies_exec(meta: MetaPolicy) -> bool:
    return FAMILIES["exec"] <= meta.denied.keys()


def _without_denial_of(document: Document, calls: set[int]) -> Document:
    """Takes out of `deny` each name that covers one of these calls."""
    if calls.isdisjoint(_parsed(document).denied):
        return document
    names = map(document.word, document.sequence(document.mapping(document.root, KEYS)["deny"]))
    kept = (name for name in names if calls.isdisjoint(FAMILIES.get(name) or [NUMBERS.get(name)]))
    return with_lines(without_key(document, "deny"), [f"deny: [{', '.join(kept)}]"])


class _Drafter:
    def __init__(self, usage: Usage, path: Path, existing: str | None, base: Path | None) -> None:
        self._usage, self._path, self._run = usage, path, usage.run()
        self._warnings: list[str] = []
        self._differences: list[str] = []
        self._is_new = existing in (None, default_text(usage.unit))
        if not self._is_new:
            self._document = Document(path, existing)
            return
        base = base or shipped_for(usage.programs)
        text = without_header(base).content if base else "version: 1\n"
        self._document = Document(path, _heading(usage.unit) + text)
        self._fit_shipped()

    def _fit_shipped(self) -> None:
        document = _without_denial_of(self._document, self._usage.calls)
        self._document, choice = document, choose(self._usage, meta := _parsed(document))
        if meta.restricted and choice.paths == Paths.NONE:
            kept = key_lines(document, (*_CODE_KEYS, "deny"))
            self._document = Document(self._path, f"{_heading(self._usage.unit)}version: 1\n{kept}")
        elif meta.restricted and choice.paths == Paths.LANDLOCK and not meta.landlock:
            self._convert(choice.reason)

    def _convert(self, reason: str) -> None:
        usage = self._usage
        terms = Terms(usage.landlock_abi, may_trace=False, may_share=False, changes=usage.changes)
        note = _comment(f"Landlock enforces the rules, because {reason}.") if reason else []
        conversion = to_landlock(self._document, terms, note)
        self._document, self._differences = conversion.document, conversion.differences

    def result(self) -> Draft:
        meta = _parsed(self._document)
        if denied := self._usage.calls & meta.denied.keys():
            calls = listing(map(name_of, denied))
            self._warnings.append(f"it has called {calls}, which {self._path} denies")
        if meta.restricted:
            # A policy with rules has its back end, and its author has chosen what they restrict.
            if problem := misfit(self._usage, meta):
                self._warnings.append(f"{self._path} won't work as it is: {problem}")
            is_listed = meta.children or _denies_exec(meta)
            self._add_rules(meta.restricted_families & ~(Family.EXEC if is_listed else NO_FAMILY))
        else:
            self._begin_rules(meta)
        if _parsed(self._document).children:
            self._add_children()
        self._add_loads()
        self._warnings += (f"no entry can allow {r}" for r in sorted(self._run.other_refusals))
        return Draft(self._document.content, self._warnings, self._differences)

    def _begin_rules(self, meta: MetaPolicy) -> None:
        usage, choice = self._usage, choose(self._usage, meta)
        if choice.paths == Paths.NONE:
            lack = f"{_LACK} {choice.reason}"
            self._warnings.append(f"the policy of {usage.unit} {lack}")
            if (note := _comment(f"This policy {lack}."))[0] not in self._document.content:
                self._document = with_lines(self._document, note)
            return
        # An earlier draft's reason may have gone.
        self._document = Document(self._path, _LACK_NOTE.sub("", self._document.content))
        is_landlocked = choice.paths == Paths.LANDLOCK
        sockets = NO_FAMILY if is_landlocked and usage.landlock_abi < Abi.UDP else SOCKETS
        if is_landlocked and not meta.landlock:
            self._document = with_lines(without_key(self._document, "paths"), ["paths: landlock"])
        self._add_rules(FILES | sockets | self._restrict_execs(meta), is_first=True)
        if is_landlocked:
            self._convert(choice.reason)
        if not sockets:
            self._differences.insert(0, "it may connect and bind anywhere")

    def _restrict_execs(self, meta: MetaPolicy) -> Family:
        """Adds `children`, or else returns the family for which entries must do its job."""
        if meta.children or _denies_exec(meta):
            return NO_FAMILY
        if self._usage.executes_itself and self._usage.may_trace:
            self._document = with_lines(self._document, _comment(_EXECUTES_ITSELF))
            return Family.EXEC
        self._document = with_lines(self._document, ["children: []"])
        return NO_FAMILY

    def _add_children(self) -> None:
        usage = self._usage
        main, *helpers = map(str, usage.programs)
        # A run seldom starts all of a service's helpers.
        executed = usage.executed | {*(helpers if usage.executed.intersection(helpers) else ())}
        update = with_children(
            self._document, executed, main, untrusted_component, self._run.created
        )
        self._document = update.document
        self._warnings += (self._undecided(*question) for question in update.questions.items())

    def _add_rules(self, restricted: Family, is_first: bool = False) -> None:
        usage, editor = self._usage, Editor(self._document)
        meta = _parsed(editor.document)
        names = [usage.unit, *(program.name for program in usage.programs)]
        directories = ServiceDirectories(
            names, usage.writable, usage.readable, usage.package_files, usage.has_private_tmp
        )
        rules = ServiceRules(meta.entries, restricted, directories, bool(meta.landlock))
        # What an administrator has narrowed is widened again only where the run needs it.
        if is_first or self._is_new:
            rules.add_directories(directories.of_unit)
            rules.add_unlogged()
        if is_first and meta.landlock and usage.executed:
            rules.ask_for_replaced_files()
        if is_first:
            rules.add_directories(directories.of_packages)
        rules.add_run(usage.run(usage.startup_events), is_startup=True)
        rules.add_run(self._run, is_startup=False)

        for entry in meta.entries:
            if entry.written == HOLE:
                editor.replace_value(entry.value_node, NOTHING)
        editor.append(rules.lines(editor.document.content))
        self._document = Document(self._path, editor.text())
        self._warnings += self._rule_warnings(rules)

    def _rule_warnings(self, rules: ServiceRules) -> Iterator[str]:
        for secret in rules.secrets:
            yield f"it may read the sensitive file {printable(secret)}, which its start needs"
        for rule, why in rules.questions.items():
            yield self._undecided(rule.pattern, why)

    def _undecided(self, what: str, why: str) -> str:
        return printable(f"not added, but marked DECIDE in {self._path}: {what}: {why}")

    def _add_loads(self) -> None:
        scope = _parsed(self._document).libraries.scope
        if scope == Scope.ANY:
            return
        if scope == Scope.AUTOMATIC and self._usage.has_open_program:
            self._warnings += (
                f"it loaded {printable(library)}, but listing that would close an open program"
                for library in sorted(self._run.libraries)
            )
            self._run.libraries.clear()
        loads = LoadUpdate(self._run, untrusted_component)
        self._document = loads.apply(self._document, scope)
        self._warnings += (self._undecided(*question) for question in loads.questions.items())
        self._warnings += (
            f"it loaded {printable(library)}, which has no file that could be listed"
            for library in loads.lost
        )


def draft(usage: Usage, path: Path, existing: str | None, base: Path | None = None) -> Draft:
    """Returns the meta-policy for `path`, which is `existing` with what the run has added.

    Without a text of the administrator's, it starts from the shipped policy `base`, or else from
    the one for these programs. With no events, that fits a shipped policy to the unit.
    """
    return _Drafter(usage, path, existing, base).result()
