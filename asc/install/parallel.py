"""Analyses on several cores, in processes that end with this one."""

import ctypes
import gc
import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeVar

from policygen.errors import AscError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_PR_SET_PDEATHSIG = 1
_MAX_WORKERS = 4  # each may need a gigabyte


def _follow(parent: int) -> None:
    """One that stayed would keep the store's lock."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.getppid() != parent:
        os._exit(1)


def _without_collecting(work: Callable[[_Job], _Result], job: _Job) -> _Result:
    """An analysis makes millions of objects that all stay alive until its end."""
    gc.disable()
    try:
        return work(job)
    finally:
        gc.enable()


def in_parallel(work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Iterator[_Result]:
    """In order. The first runs alone, and leaves the common libraries in the cache."""
    run = partial(_without_collecting, work)
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS, len(jobs) - 1)
    yield from map(run, jobs[:1] if workers > 1 else jobs)
    if workers <= 1:
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _follow, (os.getpid(),)) as pool:
        try:
            yield from pool.map(run, jobs[1:])
        except BrokenProcessPool as error:
            raise AscError(
                "an analysis was killed, perhaps for want of memory", "run this again"
            ) from error
