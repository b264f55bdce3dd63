"""The simulator and the model agree."""

from dataclasses import replace

import pytest

from asc.model import paper
from asc.model.analytic import Locality, Scheme, predict
from asc.model.disk import SampledDisk
from asc.model.timing import simulate
from asc.model.trace import Counts, Traffic, count

CRAMPED = replace(paper.GEOMETRY, fast_memory=32768, memory=131072, page_size=2048)


@pytest.mark.parametrize("geometry", [paper.GEOMETRY, CRAMPED], ids=["paper", "cramped"])
def test_within_one_percent_on_a_real_trace(gzip_trace, geometry):
    counts, machine = count(gzip_trace, geometry), paper.described_machine(geometry)
    if geometry is CRAMPED:
        assert all(traffic.write_backs > 50 for traffic in counts.traffic.values())
    simulated, predicted = simulate(machine, counts).costs, predict(machine, Locality.of(counts))
    for scheme in Scheme:
        assert simulated[scheme].as_json() == pytest.approx(predicted[scheme].as_json(), rel=0.01)
        assert simulated[scheme].disk != predicted[scheme].disk, "nothing was drawn"


def test_the_deviation_grows_with_the_root_of_the_misses():
    disk = SampledDisk(reads=(10, 30), writes=(100,))
    machine = replace(paper.described_machine(paper.GEOMETRY), disk=disk)
    traffic = dict.fromkeys(("cache", "scratchpad", "memory"), Traffic(400, 100))
    simulation = simulate(machine, Counts(1000, 1000, 0, traffic, {}))
    assert simulation.costs[Scheme.VM].disk == pytest.approx((400 * 20 + 100 * 100) / 1000, 0.01)
    assert simulation.disk_deviation == pytest.approx(10 * 400**0.5 / 1000, rel=0.01)
