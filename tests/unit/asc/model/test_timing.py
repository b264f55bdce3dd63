"""The simulated disk's costs, and how far they scatter."""

from dataclasses import replace

import pytest

from asc.model import paper
from asc.model.analytic import Scheme
from asc.model.disk import SampledDisk
from asc.model.reference_log import Counts, Traffic
from asc.model.timing import simulate


def test_the_deviation_grows_with_the_root_of_the_misses():
    disk = SampledDisk(reads=(10, 30), writes=(100,))
    machine = replace(paper.described_machine(paper.GEOMETRY), disk=disk)
    traffic = dict.fromkeys(("cache", "scratchpad", "memory"), Traffic(400, 100))
    simulation = simulate(machine, Counts(1000, 1000, 0, traffic, {}))
    assert simulation.costs[Scheme.VM].disk == pytest.approx((400 * 20 + 100 * 100) / 1000, 0.01)
    assert simulation.disk_deviation == pytest.approx(10 * 400**0.5 / 1000, rel=0.01)
