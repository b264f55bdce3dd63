"""Pieces of text that several messages share."""

from collections.abc import Iterable


def listing(names: Iterable[str], shown: int = 6) -> str:
    """The first few names in order, and a count of the rest."""
    ordered = sorted(names)
    hidden = len(ordered) - shown
    return ", ".join(ordered[:shown]) + (f" and {hidden} more" if hidden > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """One line with no control character, so that it can't forge another or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def ending(status: int) -> str:
    """Says how a process has ended. A negative status is a signal, as in `subprocess`."""
    return f"status {status}" if status >= 0 else f"signal {-status}"
