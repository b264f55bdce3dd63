"""Writes the programs that a run has executed into a meta-policy's `children`."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from policygen.learning.loads import FindUntrusted, why_risky
from policygen.learning.update import LEARNED, question_comment
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import quoted
from policygen.metapolicy.language import parse_meta_policy
from policygen.metapolicy.lists import Item, with_items


class ChildUpdate(NamedTuple):
    document: Document
    questions: dict[str, str]  # programs that only the administrator may list, with the reasons


def with_children(
    document: Document,
    executed: Iterable[str],
    program: str,
    find_untrusted: FindUntrusted,
    created: Collection[str] = (),
) -> ChildUpdate:
    """Adds the executed files to `children`, and adds that key if it is missing.

    `program` needs no entry while it is the only one. `created` has the files that the run made.
    """
    written = parse_meta_policy(document, may_have_holes=True).children
    listed = set(map(os.path.realpath, written.paths if written else ()))
    itself, new = os.path.realpath(program), set(map(os.path.realpath, executed)) - listed
    questions = {
        path: reason
        for path in sorted(new - {itself})
        if (reason := _why_unlistable(path, created, find_untrusted))
    }
    accepted = new - questions.keys()
    if not listed and accepted == {itself}:
        accepted = set()
    items = [Item(quoted(path), LEARNED) for path in sorted(accepted)]
    items += (
        Item(quoted(path), question=question_comment(reason))
        for path, reason in questions.items()
        if quoted(path) not in document.content
    )
    if items or not written:
        document = with_items(document, "children", items)
    return ChildUpdate(document, questions)


def _why_unlistable(path: str, created: Collection[str], find_untrusted: FindUntrusted) -> str:
    if not os.path.isfile(path):
        return "this program has no file now"
    return why_risky(Path(path), "program", created, find_untrusted)
