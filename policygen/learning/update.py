"""Writes a run into the meta-policy, beside what its author and earlier runs have put there."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from policygen.learning.observations import Run, Scope
from policygen.learning.uses import Question, Uses, generalise
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import Editor, entry_text, printable
from policygen.metapolicy.entries import HOLE, NOTHING, Entry
from policygen.metapolicy.holes import Hole
from policygen.metapolicy.language import parse_meta_policy
from policygen.syscalls.operations import NO_ACCESS, Access

# An entry with any other comment is its author's, and is left alone.
_LEARNED = "# learned"
_UNSEEN = "# not seen yet"


@dataclass(frozen=True)
class Lesson:
    text: str
    questions: list[Question]


def _scope(entry: Entry | Hole) -> Scope:
    return Scope(entry.call, entry.families, "" if entry.caller == HOLE else entry.caller or "")


def _line(scope: Scope, target: str, access: Access) -> str:
    return entry_text(scope.call, scope.families, target, access, scope.caller or None)


class _Update:
    def __init__(self, document: Document) -> None:
        self._editor = Editor(document)
        self._meta = parse_meta_policy(self._editor.document, may_have_holes=True)
        self._sharers: dict[int, int] = defaultdict(int)
        for entry in self._meta.entries:
            self._sharers[id(entry.node)] += 1

    def apply(self, run: Run, holes: Iterable[Hole]) -> Lesson:
        earlier = [entry for entry in self._meta.entries if self._is_marked(entry, _LEARNED)]
        known: Uses = defaultdict(dict)
        for entry in earlier:
            known[_scope(entry)][entry.written] = entry.access
        uses, questions = generalise(run, known, bool(self._meta.landlock))

        for entry in earlier:
            if uses.get(_scope(entry), {}).get(entry.written) != entry.access:
                self._editor.replace_item(entry.node, [], keeps_comments=False)
        new = {
            scope: [
                f"{_line(scope, target, access)}  {_LEARNED}"
                for target, access in sorted(targets.items())
                if known[scope].get(target) != access
            ]
            for scope, targets in uses.items()
        }
        for scope in {*map(_scope, holes), *map(_scope, self._open_entries())} - uses.keys():
            new[scope] = [f"{_line(scope, NOTHING, NO_ACCESS)}  {_UNSEEN}"]

        placed = self._fill_holes(new, set(uses))
        self._editor.append(line for scope in sorted(new.keys() - placed) for line in new[scope])
        self._editor.append(line for question in questions for line in self._ask(question))
        return Lesson(self._editor.text(), questions)

    def _is_marked(self, entry: Entry, mark: str) -> bool:
        is_alone = self._sharers[id(entry.node)] == 1
        return is_alone and self._editor.comment_after(entry.node) == mark

    def _open_entries(self) -> list[Entry]:
        return [e for e in self._meta.entries if e.written == HOLE or self._is_marked(e, _UNSEEN)]

    def _fill_holes(self, new: dict[Scope, list[str]], used: set[Scope]) -> set[Scope]:
        """A caller's lines take the place of its first hole. Returns the scopes that got one."""
        placed: set[Scope] = set()
        for entry in self._open_entries():
            scope = _scope(entry)
            if self._sharers[id(entry.node)] > 1:
                self._editor.replace_value(entry.value_node, NOTHING)
                continue
            is_its_place = scope not in placed and (bool(scope.caller) or scope not in used)
            placed |= {scope} if is_its_place else set()
            self._editor.replace_item(entry.node, new[scope] * is_its_place, entry.is_hole)
        return placed

    def _ask(self, question: Question) -> list[str]:
        line = _line(question.scope, question.pattern, question.access)
        if line in self._editor.document.content:
            return []
        return [f"# DECIDE: {printable(question.reason)}. If that is meant, use:", f"# {line}"]


def learn_from(document: Document, run: Run, holes: Iterable[Hole] = ()) -> Lesson:
    """`holes` are those that the document has no entry for."""
    return _Update(document).apply(run, holes)
