"""Runs analyses on several cores, in worker processes that die with this one."""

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
_MAX_WORKERS = 4  # Each worker may need a gigabyte of memory.


def _die_with_parent(parent: int) -> None:
    """Sets up a worker. One that outlived its parent would keep holding the store's lock."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if os.getppid() != parent:
        os._exit(1)


def _without_collecting(work: Callable[[_Job], _Result], job: _Job) -> _Result:
    """Runs a job without garbage collection, which would scan millions of live objects."""
    gc.disable()
    try:
        return work(job)
    finally:
        gc.enable()


def in_parallel(work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> Iterator[_Result]:
    """Yields the results in the order of the jobs.

    The first job runs alone, so that the others find the common libraries in the analysis cache.
    """
    run = partial(_without_collecting, work)
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS, len(jobs) - 1)
    yield from map(run, jobs[:1] if workers > 1 else jobs)
    if workers <= 1:
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, context, _die_with_parent, (os.getpid(),)) as pool:
        try:
            yield from pool.map(run, jobs[1:])
        except BrokenProcessPool as error:
            raise AscError(
                "an analysis was killed, perhaps for lack of memory", "run this again"
            ) from error
