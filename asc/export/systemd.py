"""Renders a profile as a drop-in for a systemd service."""

import errno
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from asc.export.profile import Profile

# For Type=exec, systemd reports through a pipe that it is about to execute the program.
LAUNCHER_CALLS = ("execve", "write")
NOTE = "this replaces the unit's own SystemCallFilter, and binds each command without a `+`"


def _wrapped(prefix: str, text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent=prefix, subsequent_indent=prefix)


def _filter_lines(mark: str, calls: Iterable[str]) -> list[str]:
    return _wrapped(f"SystemCallFilter={mark}", " ".join(calls))


def losses(profile: Profile) -> Iterator[str]:
    yield "all argument values"
    if not profile.allows_others:
        yield "the refusal of what systemd always allows: `systemd-analyze syscall-filter @default`"


def render(profile: Profile, lost: Sequence[str]) -> str:
    refused = (
        f"{name}:{errno.errorcode[error]}" if error else name
        for name, error in profile.refused.items()
    )
    lines = [
        "# Written by `asc export`, for the original program. It loses:",
        *(line for loss in lost for line in _wrapped("#   ", loss)),
        "[Service]",
        "SystemCallArchitectures=native",
        "# Without this reset, the lists below would be merged into the unit's own.",
        "SystemCallFilter=",
        *_filter_lines("", profile.allowed),
        *_filter_lines("~", refused),
    ]
    return "\n".join(lines)
