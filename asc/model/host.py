"""Measures this machine's parameters for the model."""

import mmap
import os
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

from asc.model.disk import SampledDisk
from asc.model.geometry import KIB, MIB, Geometry
from asc.model.machine import Machine
from asc.model.simulator import run_simulator
from policygen.errors import AscError

_SECOND_LEVEL_CACHE = Path("/sys/devices/system/cpu/cpu0/cache/index2")
_DISK_SAMPLES = 64
_DISK_FILE_SIZE = 16 * MIB


def host_geometry() -> Geometry:
    """Reads this machine's sizes. The paper's single per-core cache corresponds to today's L2."""
    try:
        size, line_size, ways = (
            int((_SECOND_LEVEL_CACHE / name).read_text().strip().removesuffix("K"))
            for name in ("size", "coherency_line_size", "ways_of_associativity")
        )
    except (OSError, ValueError) as error:
        raise AscError(
            f"{_SECOND_LEVEL_CACHE} describes no cache", "mount /sys, or use --machine paper"
        ) from error
    memory = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    return Geometry(size * KIB, line_size, ways, mmap.PAGESIZE, memory)


def _delays(action: Callable[[int], int], offsets: Iterable[int]) -> tuple[float, ...]:
    delays = []
    for offset in offsets:
        start = time.perf_counter_ns()
        action(offset)
        delays.append(time.perf_counter_ns() - start)
    return tuple(delays)


def _measure_disk(page_size: int) -> SampledDisk:
    # /tmp is often a tmpfs, so the default is /var/tmp.
    directory = os.environ.get("TMPDIR") or "/var/tmp"
    # O_DIRECT needs whole blocks and aligned memory.
    size = max(page_size, mmap.PAGESIZE)
    file_size = max(size, _DISK_FILE_SIZE)
    offsets = Random(0).choices(range(0, file_size, size), k=2 * _DISK_SAMPLES)
    try:
        with tempfile.NamedTemporaryFile(dir=directory) as file, mmap.mmap(-1, size) as page:
            file.write(os.urandom(file_size))
            file.flush()
            os.fsync(file)
            with open(os.open(file.name, os.O_RDWR | os.O_DIRECT), "rb", buffering=0) as direct:
                descriptor = direct.fileno()
                return SampledDisk(
                    _delays(lambda at: os.preadv(descriptor, [page], at), offsets[::2]),
                    _delays(lambda at: os.pwritev(descriptor, [page], at), offsets[1::2]),
                )
    except OSError as error:
        raise AscError(
            f"can't time the disk in {directory}: {error.strerror}",
            "set TMPDIR to a directory on a disk that you can write",
        ) from error


def measure_machine(geometry: Geometry) -> Machine:
    return Machine(geometry, disk=_measure_disk(geometry.page_size), **run_simulator(["processor"]))


def measure_fault_seconds() -> float:
    """Measures one page fault, with a minimal pager whose code and data stay in the caches."""
    answer = run_simulator(["fault"])
    if "fault" not in answer:
        why = f"{answer['failed']}: {os.strerror(answer['errno'])}" if answer else "its pager died"
        raise AscError(f"can't measure a fault here ({why})", "give its cost with --fault-cost")
    return float(answer["fault"]) / 1e9
