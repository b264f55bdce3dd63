"""Reads the lines that have been added to files."""

import os
from pathlib import Path


class Tail:
    """Knows a file by its inode, so that it reads each line once even if a log is rotated."""

    def __init__(self) -> None:
        self._offsets: dict[tuple[int, int], int] = {}

    def new_lines(self, path: Path) -> list[bytes]:
        with path.open("rb") as log:
            status = os.fstat(log.fileno())
            offset = self._offsets.get(key := (status.st_dev, status.st_ino), 0)
            # A shorter file has been emptied, or is a new one with an old log's inode.
            log.seek(offset if offset <= status.st_size else 0)
            *lines, unfinished = log.read().split(b"\n")
            self._offsets[key] = log.tell() - len(unfinished)
            return lines
