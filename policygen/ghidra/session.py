"""Sends Ghidra the requests about each file. Ghidra is slow to start, so files share one run."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from policygen.elf.file import ElfFile
from policygen.errors import AscError
from policygen.ghidra.export import Failure, Graph, Outline, read_graph, read_outline
from policygen.ghidra.locate import Ghidra
from policygen.ghidra.process import NoAnswerError, Process

_Answer = TypeVar("_Answer")


class Launcher:
    """Starts Ghidra when the first query comes, and stops it when `cleanup` closes."""

    def __init__(self, ghidra: Ghidra, cleanup: ExitStack) -> None:
        self.ghidra, self._cleanup = ghidra, cleanup
        self._running: tuple[Process, Path] | None = None

    def running(self) -> tuple[Process, Path]:
        """Returns the process and its scratch directory."""
        if not self._running:
            directory = tempfile.TemporaryDirectory(
                prefix="asc-ghidra-", ignore_cleanup_errors=True
            )
            scratch = Path(self._cleanup.enter_context(directory))
            self._running = Process(self.ghidra, scratch), scratch
            self._cleanup.callback(self._running[0].stop)
        return self._running


class Session:
    """The requests about one file, which share one time limit."""

    def __init__(self, launcher: Launcher, elf: ElfFile, time_limit: float) -> None:
        self._launcher, self._elf, self._time_limit = launcher, elf, time_limit
        self._deadline = time.monotonic() + time_limit
        self._is_loaded = False
        self.failures: dict[int, str] = {}  # the decompiler's messages, by function

    def outline(self, start: int) -> Outline | None:
        if not self._is_loaded:
            # Ghidra reads a copy, so that it sees exactly the content that the cache key covers.
            (copy := self._launcher.running()[1] / "object").write_bytes(self._elf.data)
            segments = [(s.vaddr, s.offset, s.filesz) for s in self._elf.loads if s.filesz]
            self._ask(dict, kind="load", file=str(copy), segments=segments)
            self._is_loaded = True
        return self._noting_failure(start, self._ask(read_outline, kind="outline", entry=start))

    def data_flow(self, start: int, code: bytes) -> Graph | None:
        """Returns the data flow of `code`, the reduced copy of the function at `start`."""
        return self._noting_failure(start, self._ask(read_graph, kind="values", code=code.hex()))

    def _noting_failure(self, start: int, answer: _Answer | Failure) -> _Answer | None:
        if isinstance(answer, Failure):
            self.failures[start] = answer.message
            return None
        return answer

    def _ask(self, read: Callable[[Any], _Answer], **request: object) -> _Answer:
        process, _ = self._launcher.running()
        try:
            return read(process.exchange(request, self._deadline))
        except TimeoutError:
            raise AscError(
                f"Ghidra took more than {self._time_limit:g} s on {self._elf.path}",
                "raise --ghidra-timeout, or install without --ghidra",
            ) from None
        except NoAnswerError as error:
            raise self._failure(str(error)) from error
        except (ValueError, TypeError, LookupError) as error:
            raise self._failure("its answer can't be read") from error

    def _failure(self, what: str) -> AscError:
        return AscError(
            f"Ghidra failed on {self._elf.path}: {what}",
            f"check that {self._launcher.ghidra.path} has the JDK and the memory that it needs, "
            "or install without --ghidra",
        )
