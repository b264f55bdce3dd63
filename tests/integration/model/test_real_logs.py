"""The simulator and the model, on reference logs that valgrind records from real programs."""

import re
from dataclasses import replace

import pytest

from asc.model import paper
from asc.model.analytic import Locality, Scheme, predict
from asc.model.code_pages import read_code
from asc.model.paging import Paging
from asc.model.reference_log import count, count_faults
from asc.model.timing import simulate
from tests.support.paths import CHECKOUT
from tests.support.reference_logs import expected_traffic, parse, record

PAGE = 4096


def test_a_real_log(gzip_log):
    geometry = replace(paper.GEOMETRY, fast_memory=32768, memory=131072)
    counts = count(gzip_log, geometry)
    assert counts.traffic == expected_traffic(list(parse(gzip_log)), geometry)
    valgrinds_own = re.search(r"guest instrs: +([\d,]+)", gzip_log.read_text())[1]
    assert (f"{counts.instructions:,}", counts.foreign_lines) == (valgrinds_own, 0)


CRAMPED = replace(paper.GEOMETRY, fast_memory=32768, memory=131072, page_size=2048)


@pytest.mark.parametrize("geometry", [paper.GEOMETRY, CRAMPED], ids=["paper", "cramped"])
def test_within_one_percent_on_a_real_log(gzip_log, geometry):
    counts, machine = count(gzip_log, geometry), paper.described_machine(geometry)
    if geometry is CRAMPED:
        assert all(traffic.write_backs > 50 for traffic in counts.traffic.values())
    simulated, predicted = simulate(machine, counts).costs, predict(machine, Locality.of(counts))
    for scheme in Scheme:
        assert simulated[scheme].as_json() == pytest.approx(predicted[scheme].as_json(), rel=0.01)
        assert simulated[scheme].disk != predicted[scheme].disk, "nothing was drawn"


@pytest.mark.slow_cases("static")
@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static", "-static-pie"])
def test_faults_are_those_of_a_real_pager(lab, linking):
    program = lab.compile(CHECKOUT / "tests/programs/self_paging.c", linking)
    symbols = (line.split() for line in lab.check("nm", program).splitlines())
    start = next(int(symbol[0], 16) for symbol in symbols if symbol[-1] == "wander")
    code = replace(read_code(program), evictable=(range(start, start + 12 * PAGE),))
    limits = (2, 3, 7, 12)
    predicted = count(record(lab, program), paging=Paging(code, limits)).faults
    assert predicted == {limit: int(lab.check(program, str(limit))) for limit in limits}
    assert predicted[2] > predicted[7] > predicted[12] == 12


def test_libraries_do_not_count(gzip, gzip_log):
    pages = read_code(gzip).page_count
    faults = count_faults(gzip_log, gzip, [2, pages, 1000])
    assert 2 < faults[1000] == faults[pages] <= pages < faults[2]
