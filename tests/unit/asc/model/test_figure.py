"""Figure 2 has the shape that the paper describes."""

from itertools import pairwise
from xml.etree import ElementTree

import pytest

from asc.model import paper
from asc.model.figure import curves

SVG = "{http://www.w3.org/2000/svg}"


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


def test_the_picture_has_eight_curves_and_loads_nothing(lab):
    assert lab.asc("model", "--figure", "figure.svg").status == 0
    picture = ElementTree.parse(lab / "figure.svg").getroot()
    assert len(picture.findall(f"{SVG}svg")) == 2
    drawn = [path for path in picture.iter(f"{SVG}path") if "reactive" in path.get("class", "")]
    assert len(drawn) == 8
    assert "PM, 2K pages" in picture.itertext()
    assert not list(picture.iter(f"{SVG}script"))
