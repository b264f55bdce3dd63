"""Schedules the two sides of a comparison, either at the same time on one core or in turn."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

Measurement = Callable[[], float]


def together(measurements: Sequence[Measurement]) -> list[float]:
    """Runs the measurements at once on one core.

    The scheduler switches between them every few milliseconds, so a noisy host slows both alike.
    """
    core = {max(os.sched_getaffinity(0))}
    # Affinity belongs to the thread, whose children inherit it.
    with ThreadPoolExecutor(initializer=os.sched_setaffinity, initargs=(0, core)) as threads:
        return list(threads.map(lambda measure: measure(), measurements))


def in_turn(measurements: Sequence[Measurement]) -> list[float]:
    return [measure() for measure in measurements]


def alternate(
    number: int,
    schedule: Callable[[Sequence[Measurement]], list[float]],
    measurements: Sequence[Measurement],
) -> list[float]:
    """Runs round `number`. Odd rounds run in reverse order, so that no side is always first."""
    order = -1 if number % 2 else 1
    return schedule(measurements[::order])[::order]


def reload(program: Path) -> None:
    """Gives a file new physical pages, so that no side keeps a lucky place in the CPU's caches."""
    with program.open("rb") as file:
        os.fdatasync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        file.read()
