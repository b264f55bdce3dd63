"""Shows a spinner with the current step while a command works, if stderr is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from policygen.phrases import printable


@contextmanager
def status_line(first: str) -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(first) as status:
        yield lambda text: status.update(Text(printable(text)))


@contextmanager
def analysis_progress(first: str = "reading") -> Iterator[Callable[[Path], None]]:
    with status_line(first) as show:
        yield lambda path: show(f"analysing {path}")
