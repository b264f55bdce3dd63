"""Rules see paths without symlinks, so those in a rule's own path are resolved at install."""

import os
from collections.abc import Iterable
from pathlib import Path

from policygen.metapolicy.document import Line
from policygen.metapolicy.patterns import escape, matches, split_literal

_MAX_LINKS = 40
_PROC = Path("/proc")


class LinkResolver:
    def __init__(self, writable: Iterable[str]) -> None:
        """`writable` are the patterns under which the program may plant a link of its own."""
        self._writable = list(writable)

    def resolve(self, pattern: str, line: Line) -> list[str]:
        """The pattern as it leads now. A file that is a link keeps its own name too."""
        if not pattern.startswith("/") or pattern == "/":
            return [pattern]
        names, rest = split_literal(pattern)
        ends = [self._follow(names, line)]
        if not rest:
            ends.append(self._follow(names[:-1], line) / names[-1])
        joined = ("/".join([escape(str(end)).rstrip("/"), *rest]) or "/" for end in ends)
        return list(dict.fromkeys(joined))

    def _follow(self, names: list[str], line: Line) -> Path:
        path, pending, count = Path("/"), names[::-1], 0
        while pending:
            name = pending.pop()
            path = path.parent if name == ".." else path / name
            # Links in /proc depend on who looks.
            if path.is_relative_to(_PROC) or not os.path.islink(path):
                continue
            if (count := count + 1) > _MAX_LINKS:
                raise line.error(f"{path} is a loop of symlinks", "mend it")
            target = path.readlink()
            if not target.is_relative_to(_PROC) and not self._is_trusted(path):
                raise line.error(
                    f"{path} is a symlink that the program or another user may have made,",
                    f"if it is meant to lead to {os.path.realpath(path)}, write that instead",
                )
            pending += reversed(target.parts)
            path = path.parent
        return path

    def _is_trusted(self, link: Path) -> bool:
        places = [str(place) for place in (link, *link.parents)]
        return link.lstat().st_uid in (0, os.geteuid(), _PROC.stat().st_uid) and not any(
            matches(pattern, place) for pattern in self._writable for place in places
        )
