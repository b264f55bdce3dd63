"""Pieces of text that several messages share."""

from collections.abc import Iterable


def listing(names: Iterable[str], shown: int = 6) -> str:
    """The first few names in order, and a count of the rest."""
    ordered = sorted(names)
    hidden = len(ordered) - shown
    return ", ".join(ordered[:shown]) + (f" and {hidden} more" if hidden > 0 else "")
