"""Hardens several programs with the same settings, for this host or for a package."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from asc.install.program import Settings, install, install_unsealed
from asc.install.unsealed import build_cache, staged_programs
from asc.store.atomic_files import replace_with_link
from asc.store.store import Store
from policygen.errors import Warn, as_asc_error
from policygen.policy import Policy
from policygen.program.modules import Progress


@dataclass(frozen=True)
class Task:
    program: Path
    output: Path | None = None  # None means that the program is replaced.
    links: Sequence[Path] = ()  # The program's other hard links, which must lead to the result too.


def tasks_in(root: Path, excluded: tuple[str, ...], warn: Warn) -> list[Task]:
    """Returns a task for each program in a package's tree."""
    programs = staged_programs(root, excluded, warn)
    return [Task(program, links=links) for program, links in programs.items()]


class Batch:
    def __init__(self, settings: Settings, package_cache: Path | None = None) -> None:
        self._settings, self._package_cache = settings, package_cache
        self._has_garbage = False

    def run(self, task: Task, progress: Progress) -> Policy:
        # The analysis creates millions of long-lived objects, which each garbage collection would
        # scan. So the collector runs only between two programs.
        gc.disable()
        if self._has_garbage:
            gc.collect()
        self._has_garbage = True
        with as_asc_error():
            if self._package_cache:
                policy = install_unsealed(
                    task.program, task.output, self._settings, self._package_cache, progress
                )
            else:
                policy = install(task.program, task.output, self._settings, progress)
            for link in task.links:
                replace_with_link(link, task.program)
        return policy


@contextmanager
def package_batch(settings: Settings, store: Path) -> Iterator[Batch]:
    """Yields a batch that writes unsealed files, for hosts whose store is at `store`."""
    settings = replace(settings, store=Store(store))
    settings.store.check_length()
    with build_cache() as cache:
        yield Batch(settings, cache)
