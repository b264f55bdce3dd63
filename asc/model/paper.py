"""The paper's machine and workloads: what it states, and what had to be fitted to its table 2."""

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

# Table 2a, by page size: main memory, cache, scratchpad.
_LUCAS_HIT_RATES = {
    2 * KIB: (0.99998052, 0.99964415, 0.99998052),
    4 * KIB: (0.99999023, 0.99964415, 0.99999023),
}

# The shares of misses that evict something dirty, and a miss's delay with its write-backs.
FITTED_DIRTY_IN_MEMORY = 0.31
FITTED_DIRTY_IN_FAST_MEMORY = 0.98
FITTED_DISK_DELAY = 6.2 * _MILLISECOND


def described_machine(geometry: Geometry) -> Machine:
    disk = MechanicalDisk(
        least_seek=2 * _MILLISECOND,
        average_seek=9 * _MILLISECOND,
        longest_seek=21 * _MILLISECOND,
        cylinders=16383,
        # The paper has 1/7200 s, but its 7,200 revolutions are a minute's.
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
    """With these miss rates, and lucas's fitted shares of dirty evictions."""
    return Locality(
        _INSTRUCTIONS_PER_REFERENCE,
        cache=Traffic(cache_misses, cache_misses * FITTED_DIRTY_IN_FAST_MEMORY),
        scratchpad=Traffic(scratchpad_misses, scratchpad_misses * FITTED_DIRTY_IN_FAST_MEMORY),
        memory=Traffic(memory_misses, memory_misses * FITTED_DIRTY_IN_MEMORY),
    )


def lucas(page_size: int) -> Locality:
    return workload(*(1 - hit_rate for hit_rate in _LUCAS_HIT_RATES[page_size]))
