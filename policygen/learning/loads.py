"""Writes the libraries that a run loaded, and the names that it looked up, into a meta-policy."""

import glob
import os
import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TypeAlias

from policygen.elf.file import read_elf
from policygen.errors import AscError
from policygen.learning.observations import Run
from policygen.learning.update import LEARNED, question_comment
from policygen.metapolicy.document import Document
from policygen.metapolicy.editing import quoted
from policygen.metapolicy.language import parse_meta_policy
from policygen.metapolicy.libraries import INSTALLED, Scope, lasting_name
from policygen.metapolicy.lists import Item, with_items

# This returns the part of a path that another user could alter, if there is one.
FindUntrusted: TypeAlias = Callable[[Path], Path | None]

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/run/user")


def why_risky(
    file: Path, noun: str, created: Collection[str], find_untrusted: FindUntrusted
) -> str:
    """Listing a library or a program trusts its file's next version too, so its place matters."""
    if str(file) in created:
        return f"the program wrote this {noun} itself"
    if any(map(file.is_relative_to, (*_TEMPORARY, tempfile.gettempdir()))):
        return f"this {noun} lies in a temporary directory"
    if part := find_untrusted(file):
        return f"another user could alter {part}"
    return ""


class LoadUpdate:
    """The changes to `libraries` and `symbols` that a run asks for."""

    def __init__(self, run: Run, find_untrusted: FindUntrusted) -> None:
        self._symbols = sorted(run.symbols)
        self._libraries: dict[str, str] = {}  # Each has the reason why it is risky, or "".
        self.lost: list[str] = []  # These libraries have no file that could be listed.
        for path in map(Path, sorted(run.libraries)):
            try:
                name = lasting_name(read_elf(path)) if path.is_absolute() else None
            except AscError:
                name = None
            if name:
                self._libraries[str(name)] = why_risky(path, "library", run.created, find_untrusted)
            else:
                self.lost.append(str(path))

    @property
    def questions(self) -> dict[str, str]:
        """The libraries that only the administrator may allow, each with the reason."""
        return {library: reason for library, reason in self._libraries.items() if reason}

    def _new_libraries(self, document: Document, listed: tuple[str, ...]) -> Iterator[Item]:
        for library, reason in self._libraries.items():
            value = quoted(glob.escape(library))
            if not reason and os.path.realpath(library) not in map(os.path.realpath, listed):
                yield Item(value, LEARNED)
            elif reason and value not in document.content:
                yield Item(value, question=question_comment(reason))

    def apply(self, document: Document, scope: Scope) -> Document:
        """Returns the new meta-policy. `scope` is the one under which the program has run."""
        meta = parse_meta_policy(document, may_have_holes=True)
        items = list(self._new_libraries(document, meta.libraries.listed))
        has_list = meta.libraries.scope in (Scope.INSTALLED, Scope.LISTED)
        if items or (not has_list and scope != meta.libraries.scope):
            # A list takes the place of the installed plug-ins, unless it says otherwise.
            first = [] if has_list or scope == Scope.LISTED else [Item(INSTALLED)]
            document = with_items(document, "libraries", [*first, *items])
        if names := [name for name in self._symbols if name not in meta.symbols]:
            document = with_items(document, "symbols", [Item(quoted(n), LEARNED) for n in names])
        return document
