"""Writes a run into the meta-policy, beside what its author and earlier runs have put there."""

from collections import defaultdict
from dataclasses import dataclass, field

from policygen.document import Document
from policygen.errors import AscError
from policygen.learning.folders import merge_folders
from policygen.learning.names import pattern_for
from policygen.learning.observations import Run, Scope
from policygen.meta import MetaPolicy, parse_meta_policy
from policygen.rules.addresses import read_address
from policygen.rules.editing import Editor, entry_text, in_block_style, printable
from policygen.rules.entries import HOLE, NOTHING, Entry
from policygen.rules.patterns import check_pattern
from policygen.rules.sensitive import why_sensitive
from policygen.x86_64.operations import NO_ACCESS, SOCKETS, Access

# An entry with any other comment is its author's, and is left alone.
_LEARNED = "# learned"
_UNSEEN = "# not seen yet"

_Uses = dict[Scope, dict[str, Access]]


@dataclass
class Lesson:
    text: str = ""
    decisions: list[str] = field(default_factory=list)  # what was left for a person


def _scope(entry: Entry) -> Scope:
    return Scope(
        entry.call, entry.families, "" if entry.caller in (None, HOLE) else str(entry.caller)
    )


def _line(scope: Scope, target: str, access: Access) -> str:
    return entry_text(scope.call, scope.families, target, access, scope.caller or None)


class _Update:
    def __init__(self, document: Document, run: Run) -> None:
        self._document, self._run = in_block_style(document), run
        self._meta: MetaPolicy = parse_meta_policy(self._document, may_have_holes=True)
        self._editor = Editor(self._document)
        self._lesson = Lesson()
        self._uses: _Uses = defaultdict(lambda: defaultdict(lambda: NO_ACCESS))
        self._secrets: set[str] = set()
        self._questions: list[str] = []

    def run(self) -> Lesson:
        earlier = [entry for entry in self._meta.entries if self._is_marked(entry, _LEARNED)]
        for entry in earlier:
            self._uses[_scope(entry)][entry.written] |= entry.access
        self._take_in_run()
        fresh = {scope: merge_folders(uses, self._secrets) for scope, uses in self._uses.items()}
        used = set(fresh)
        for entry in earlier:
            if fresh[_scope(entry)].get(entry.written) == entry.access:
                del fresh[_scope(entry)][entry.written]
            else:
                self._editor.replace_item(entry.node, [], keeps_comment=False)

        for entry in self._meta.entries:
            if entry.is_hole or self._is_marked(entry, _UNSEEN):
                self._fill(entry, fresh, used)
        self._editor.append(line for scope in sorted(fresh) for line in self._lines(scope, fresh))
        self._editor.append(self._questions)
        self._lesson.text = self._editor.text()
        return self._lesson

    def _is_alone(self, entry: Entry) -> bool:
        return sum(other.node is entry.node for other in self._meta.entries) == 1

    def _is_marked(self, entry: Entry, mark: str) -> bool:
        return self._editor.comment_after(entry.node) == mark and self._is_alone(entry)

    def _take_in_run(self) -> None:
        asked: dict[tuple[Scope, str, str], Access] = defaultdict(lambda: NO_ACCESS)
        for seen in sorted(self._run.observations, key=lambda o: (o.scope, o.target, o.access)):
            pattern = pattern_for(seen.target, seen.access, self._run)
            reason = why_sensitive(seen.target, Access.WRITE in seen.access)
            if reason := reason or self._why_not_valid(seen.scope, pattern):
                self._secrets.add(seen.target)
                asked[seen.scope, pattern, reason] |= seen.access
            else:
                self._uses[seen.scope][pattern] |= seen.access & ~Access.SUBTREE
        for (scope, pattern, reason), access in asked.items():
            line = _line(scope, pattern, access)
            self._lesson.decisions.append(f"{pattern}: {reason}")
            if line not in self._document.content:
                self._questions += [
                    f"# DECIDE: {printable(reason)}. To allow this, uncomment it:",
                    f"# {line}",
                ]

    def _why_not_valid(self, scope: Scope, pattern: str) -> str | None:
        line = self._document.line(self._document.root)
        try:
            if scope.families & SOCKETS:
                read_address(pattern, line, [])
            else:
                check_pattern(pattern, line)
        except AscError:
            return "no rule can be written in this way, so it needs a wildcard"
        return None

    def _lines(self, scope: Scope, fresh: _Uses) -> list[str]:
        uses = sorted(fresh.pop(scope, {}).items())
        return [f"{_line(scope, target, access)}  {_LEARNED}" for target, access in uses]

    def _fill(self, hole: Entry, fresh: _Uses, used: set[Scope]) -> None:
        scope = _scope(hole)
        if not self._is_alone(hole):
            self._editor.replace_value(hole.value_node, NOTHING)
        elif scope in used:
            self._editor.replace_item(
                hole.node, self._lines(scope, fresh) if scope.caller else [], hole.is_hole
            )
        elif hole.is_hole:
            line = f"{_line(scope, NOTHING, hole.access)}  {_UNSEEN}"
            self._editor.replace_item(hole.node, [line])


def learn_from(document: Document, run: Run) -> Lesson:
    lesson = _Update(document, run).run()
    # Nothing is written that can't be read again.
    parse_meta_policy(Document(document.path, lesson.text), may_have_holes=True)
    return lesson
