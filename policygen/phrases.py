"""Pieces of text that several messages share."""

from collections.abc import Iterable


def listing(names: Iterable[str], shown: int = 6) -> str:
    """Joins the first few names in sorted order, and counts the rest: "a, b and 3 more"."""
    ordered = sorted(names)
    hidden = len(ordered) - shown
    return ", ".join(ordered[:shown]) + (f" and {hidden} more" if hidden > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def printable(text: str) -> str:
    """Escapes control characters, so that the text can't forge a line or drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def ending(status: int) -> str:
    """Says how a process has ended. A negative status is a signal, as in `subprocess`."""
    return f"status {status}" if status >= 0 else f"signal {-status}"
