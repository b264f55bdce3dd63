"""The model against the paper's own figures."""

from dataclasses import replace

import pytest

from asc.model import paper
from asc.model.analytic import Locality, Scheme, predict
from asc.model.reference_log import Traffic

COLUMNS = ("cpu", "encryption", "disk", "normal", "workload", "protected")
TABLE_2B_LUCAS = {
    (2048, "VM"): (1.24, 1.84, 121.20, 122.44, 3.08, 124.28),
    (2048, "PM"): (1.22, 2.77, 121.13, 122.35, 3.99, 125.11),
    (4096, "VM"): (1.24, 1.84, 60.61, 61.86, 3.09, 63.70),
    (4096, "PM"): (1.22, 2.78, 60.70, 61.92, 4.00, 64.69),
}


def machine_with(page_size):
    return paper.fitted_machine(replace(paper.GEOMETRY, page_size=page_size))


@pytest.mark.parametrize(("page_size", "scheme"), TABLE_2B_LUCAS)
def test_lucas_rows_of_table_2(page_size, scheme):
    costs = predict(machine_with(page_size), paper.lucas(page_size))[scheme]
    found = [getattr(costs, column) for column in COLUMNS]
    assert found == pytest.approx(TABLE_2B_LUCAS[page_size, scheme], rel=0.05)


def test_sixtrack_rows_of_table_2b_do_not_follow_from_table_2a():
    """Even with no dirty line, its cache misses cost more than the table's whole CPU time."""
    misses = [Traffic(1 - hits, 0) for hits in (0.99624699, 0.99996118, 0.99998996)]
    costs = predict(machine_with(2048), Locality(4, *misses))[Scheme.VM]
    assert costs.cpu > 1.24 * 1.15
    assert costs.disk == pytest.approx(121.32 / 2, rel=0.05)


def test_each_scheme_pays_for_its_own_boundary():
    locality = Locality(2, Traffic(0.1, 0.05), Traffic(0.01, 0.01), Traffic(0.001, 0))
    machine = replace(machine_with(2048), copy_per_kib=500)
    costs = predict(machine, locality)
    assert costs[Scheme.VM].cpu == pytest.approx(0.6 + 9.45)
    assert costs[Scheme.VM].encryption == pytest.approx(72)
    assert costs[Scheme.PM].cpu == pytest.approx(0.6 + 20)
    assert costs[Scheme.PM].encryption == pytest.approx(1440)
    assert costs[Scheme.PM].slowdown == pytest.approx(1 + 1440 / (10.05 + 6200))
    assert costs[Scheme.PM].workload_ratio == pytest.approx(1460.6 / 10.05)


def test_the_disk_turns_120_times_a_second():
    disk = paper.described_machine(paper.GEOMETRY).disk
    unbuffered = replace(disk, buffer_hit_rate=0, page_transfer=0)
    # With no buffer and no transfer, a write-back adds half a turn, as in the paper's formula.
    assert unbuffered.mean_write_back == pytest.approx(1e9 / 120 / 2)
    # The integral of the seek curve, in milliseconds.
    seek = unbuffered.mean_miss - unbuffered.mean_write_back
    assert seek / 1e6 == pytest.approx(2 + 20 / 9 + 47 / 6, rel=1e-3)
