"""Figure 2 has the shape that the paper describes."""

from itertools import pairwise

import pytest

from asc.model import paper
from asc.model.figure import curves


@pytest.fixture
def lines():
    found = curves([paper.fitted_machine(paper.GEOMETRY)])
    return {name[:2]: [costs for _, costs in points] for name, points in found.items()}


def test_the_disk_hides_the_cost_of_vm(lines):
    assert all(1 < costs.slowdown < 1.05 for costs in lines["VM"])
    assert all(a.workload_ratio > b.workload_ratio > 1 for a, b in pairwise(lines["VM"]))


def test_pm_grows_towards_the_papers_bound(lines):
    assert all(a.slowdown < b.slowdown for a, b in pairwise(lines["PM"]))
    assert lines["PM"][-1].slowdown > 1000
    assert lines["PM"][-1].workload_ratio == pytest.approx(571.4 * 4, rel=0.01)
