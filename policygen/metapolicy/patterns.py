"""Checks and matches path patterns. kernel-verifier/core/pattern.c matches them at run time."""

import os
import re
from collections.abc import Sequence
from functools import cache

from policygen.limits import MAX_PATTERN_SIZE
from policygen.metapolicy.document import Line

ANY_NAMES = "**"
_TOKENS = re.compile(r"\\(.)|(/\*\*(?=/|\Z))|(\*)|(.)", re.DOTALL)


def escape(name: str) -> str:
    return re.sub(r"([*\\])", r"\\\1", name)


def literal(pattern: str) -> str | None:
    """Returns the one path that a pattern matches, or None if it has a wildcard."""
    tokens = _TOKENS.findall(pattern)
    if any(names or star for _, names, star, _ in tokens):
        return None
    return "".join(escaped or plain for escaped, _, _, plain in tokens)


def is_subtree(pattern: str) -> bool:
    return pattern.endswith(f"/{ANY_NAMES}")


def split_literal(pattern: str) -> tuple[list[str], list[str]]:
    """Splits a pattern's components at the first wildcard, and unescapes those before it."""
    rest, names = pattern.split("/")[1:], []
    while rest and (name := literal(rest[0])) is not None:
        names.append(name)
        del rest[0]
    return names, rest


@cache
def _pieces(name_pattern: str) -> list[str]:
    """Returns the literal texts between the stars of one component."""
    pieces = [""]
    for escaped, _, star, plain in _TOKENS.findall(name_pattern):
        if star:
            pieces.append("")
        pieces[-1] += escaped or plain
    return pieces


def _name_matches(name_pattern: str, name: str | None) -> bool:
    if name is None:
        return False
    first, *others = _pieces(name_pattern)
    if not others or not name.startswith(first):
        return name == first
    position = len(first)
    for piece in others[:-1]:
        if (position := name.find(piece, position)) < 0:
            return False
        position += len(piece)
    return name[position:].endswith(others[-1])


def _components_match(pattern: str, names: Sequence[str | None]) -> bool:
    """Whether a pattern matches these components. Only `**` matches a component that is None."""
    reached = {0}
    for part in pattern.split("/"):
        if part == ANY_NAMES:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(names) and _name_matches(part, names[i])}
        if not reached:
            return False
    return len(names) in reached


def matches(pattern: str, path: str) -> bool:
    """Whether a pattern matches a path.

    Unlike a backtracking regular expression, this takes time in proportion to at most the product
    of their lengths.
    """
    return _components_match(pattern, path.split("/"))


def covers(pattern: str, other: str) -> bool:
    """Whether `pattern` is sure to match everything that the pattern `other` does.

    A `*` in `other` is treated as a literal star, which a wildcard in `pattern` can match. A `**`
    may stand for any number of components, so only another `**` covers it.
    """
    if (path := literal(other)) is not None:
        return pattern == other or matches(pattern, path)
    names = [None if name == ANY_NAMES else name for name in other.split("/")]
    is_wider = None not in names or is_subtree(pattern)
    return pattern == other or (is_wider and _components_match(pattern, names))


def check_pattern(pattern: str, line: Line) -> str:
    """Returns the pattern if it is valid, and raises AscError otherwise.

    Rules see resolved paths, so a relative path or one with `..` could never match.
    """

    def never(reason: str, remedy: str) -> Exception:
        return line.error(f"this rule can never match, since {reason},", remedy)

    names = pattern.split("/")[1:]
    if pattern != pattern.strip():
        raise never("its path begins or ends with a space", "take it out, or write `*` for it")
    if not pattern.startswith("/"):
        raise never("its path is not absolute", "spell it out from `/`, with no `~` or variable")
    if len(os.fsencode(pattern)) > MAX_PATTERN_SIZE:
        raise never(f"no path is longer than {MAX_PATTERN_SIZE} bytes", "shorten it")
    if pattern != "/" and {"", ".", ".."} & set(names):
        clean = "/" + os.path.normpath(pattern).lstrip("/")
        remedy = f"write `{clean}`"
        if pattern.endswith("/"):
            remedy += f", or `{clean.rstrip('/')}/**` for all that is in it"
        raise never("rules see paths without dots or spare slashes", remedy)
    if names[:2] == ["proc", "thread-self"]:
        raise never("rules see where that link leads", "write `/proc/self/task/*` for it")
    for name in names:
        bare = re.sub(r"\\[*\\]", "x", name)
        if "\\" in bare:
            raise line.error(
                "a backslash here escapes nothing", r"write \\ for one, or \* for a star"
            )
        if ANY_NAMES in bare and name != ANY_NAMES:
            raise line.error(
                "`**` stands for whole names only", f"write `**/{name.replace('**', '*')}`"
            )
    return pattern
