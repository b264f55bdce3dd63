"""The paper's timing simulator, which prices the counted events and samples the disk's delays."""

import math
from dataclasses import dataclass
from random import Random
from statistics import fmean

from asc.model.analytic import Costs, Scheme
from asc.model.disk import Disk
from asc.model.machine import Machine
from asc.model.reference_log import Counts, Traffic

# This many samples give a standard error of 0.2% on the paper's disk.
_DRAWS = 400_000


@dataclass(frozen=True)
class Simulation:
    """Times in nanoseconds per reference, and the disk time's standard deviation between runs."""

    costs: dict[Scheme, Costs]
    disk_deviation: float


def _disk_time(disk: Disk, memory: Traffic, random: Random) -> tuple[float, float]:
    """Returns the mean and the standard deviation of the total disk time.

    Misses are independent, so a sample of fixed size stands for any number of them.
    """
    total = variance = 0.0
    clean = memory.misses - memory.write_backs
    for misses, writes_back in ((clean, False), (memory.write_backs, True)):
        if misses:
            delays = [disk.draw_miss(random, writes_back) for _ in range(_DRAWS)]
            mean = fmean(delays)
            total += misses * mean
            variance += misses * fmean((delay - mean) ** 2 for delay in delays)
    return total, math.sqrt(variance)


def simulate(machine: Machine, counts: Counts, seed: int = 0) -> Simulation:
    cache, scratchpad, memory = (counts.traffic[n] for n in ("cache", "scratchpad", "memory"))
    executing = counts.instructions * machine.instruction
    with_cache = executing + cache.transfers * machine.line_transfer
    with_scratchpad = executing + scratchpad.transfers * machine.page_copy
    disk, deviation = _disk_time(machine.disk, memory, Random(seed))

    def per_reference(cpu: float, encrypted: Traffic) -> Costs:
        totals = (cpu, encrypted.transfers * machine.page_cipher, disk, with_cache)
        return Costs(*(total / counts.references for total in totals))

    costs = {
        Scheme.VM: per_reference(with_cache, memory),
        Scheme.PM: per_reference(with_scratchpad, scratchpad),
    }
    return Simulation(costs, deviation / counts.references)
