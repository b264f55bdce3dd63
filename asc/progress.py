"""A spinner that names the file being analysed, on a terminal only."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from asc.output import printable


@contextmanager
def analysis_progress(first: str = "reading") -> Iterator[Callable[[Path], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(first) as status:
        yield lambda path: status.update(Text(printable(f"analysing {path}")))
