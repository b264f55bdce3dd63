"""Holds the paper's machine and workloads, including values that were fitted to its table 2."""

from dataclasses import replace

from asc.model.analytic import Locality
from asc.model.disk import MechanicalDisk, SampledDisk
from asc.model.geometry import KIB, MIB, Geometry
from asc.model.machine import Machine
from asc.model.reference_log import Traffic

_MILLISECOND = 1e6
_SECOND = 1e9

GEOMETRY = Geometry(fast_memory=MIB, line_size=128, ways=4, page_size=4 * KIB, memory=512 * MIB)
PAGE_SIZES = (2 * KIB, 4 * KIB)
_INSTRUCTIONS_PER_REFERENCE = 4
_MEMORY_BYTES_PER_SECOND = 2.1e9
_DISK_BITS_PER_SECOND = 100e6

# For each page size, table 2a gives the hit rates of main memory, the cache and the scratchpad.
_LUCAS_HIT_RATES = {
    2 * KIB: (0.99998052, 0.99964415, 0.99998052),
    4 * KIB: (0.99999023, 0.99964415, 0.99999023),
}

# The paper omits these values: the shares of misses that evict dirty data, and the mean disk delay
# of a miss with its write-backs.
FITTED_DIRTY_IN_MEMORY = 0.31
FITTED_DIRTY_IN_FAST_MEMORY = 0.98
FITTED_DISK_DELAY = 6.2 * _MILLISECOND


def described_machine(geometry: Geometry) -> Machine:
    disk = MechanicalDisk(
        least_seek=2 * _MILLISECOND,
        average_seek=9 * _MILLISECOND,
        longest_seek=21 * _MILLISECOND,
        cylinders=16383,
        # The paper uses 1/7200 s, but its disk makes 7,200 revolutions per minute, not per second.
        revolution=60 * _SECOND / 7200,
        buffer_hit_rate=0.6,
        page_transfer=8 * geometry.page_size * _SECOND / _DISK_BITS_PER_SECOND,
    )
    return Machine(
        geometry,
        instruction=0.3,
        line_transfer=63,
        copy_per_kib=KIB * _SECOND / _MEMORY_BYTES_PER_SECOND,
        cipher_per_kib=36_000,
        disk=disk,
    )


def fitted_machine(geometry: Geometry) -> Machine:
    return replace(described_machine(geometry), disk=SampledDisk((FITTED_DISK_DELAY,), (0,)))


def workload(memory_misses: float, cache_misses: float, scratchpad_misses: float) -> Locality:
    """Returns a workload with these miss rates, and the shares of dirty evictions of lucas."""
    return Locality(
        _INSTRUCTIONS_PER_REFERENCE,
        cache=Traffic(cache_misses, cache_misses * FITTED_DIRTY_IN_FAST_MEMORY),
        scratchpad=Traffic(scratchpad_misses, scratchpad_misses * FITTED_DIRTY_IN_FAST_MEMORY),
        memory=Traffic(memory_misses, memory_misses * FITTED_DIRTY_IN_MEMORY),
    )


def lucas(page_size: int) -> Locality:
    """Returns the workload of lucas, a SPEC CPU2000 benchmark in the paper's table 2."""
    return workload(*(1 - hit_rate for hit_rate in _LUCAS_HIT_RATES[page_size]))
