"""Faults on a program's code, for each number of resident pages."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asc.model.code_pages import Code, read_code
from asc.model.paging import Eviction, Paging, doubling_limits
from policygen.errors import AscError
from tests.support.paths import CHECKOUT
from tests.support.reference_logs import as_text, blocks, count_text

PAGE = 4096
CODE = Code(Path("app"), False, (range(PAGE, 9 * PAGE),), (range(4100, 4102), range(4102, 4105)))
LOAD_ADDRESS = 0x108000
ENTRY = [("I", span.start, len(span)) for span in CODE.entry_instructions]

near_boundaries = st.builds(
    lambda page, offset: page * PAGE + offset, st.integers(0, 10), st.integers(-6, 6)
)
references = st.lists(
    st.tuples(st.sampled_from("IL"), near_boundaries, st.integers(1, 8)), min_size=20, max_size=80
)


def loaded(accesses, load_address=LOAD_ADDRESS):
    return as_text((kind, load_address + address, size) for kind, address, size in accesses)


def faults_of(accesses, limits, eviction):
    return count_text(loaded(ENTRY + accesses), paging=Paging(CODE, limits, eviction)).faults


def expected_faults(accesses, limit, eviction):
    resident, faults = [], 0
    for _, address, size in accesses:
        needed = [page for page in blocks(address, size, PAGE) if page * PAGE in CODE.evictable[0]]
        while True:
            for page in needed:
                if page not in resident:
                    resident, faults = [*resident, page][-limit:], faults + 1
                    break
                if eviction == Eviction.LRU:
                    resident.append(resident.pop(resident.index(page)))
            else:
                break
    return faults


@given(references, st.sampled_from(Eviction))
def test_faults_are_those_of_a_plain_simulation(accesses, eviction):
    limits = (2, 3, 5, 8)
    expected = {limit: expected_faults(ENTRY + accesses, limit, eviction) for limit in limits}
    assert faults_of(accesses, limits, eviction) == expected


def test_beladys_anomaly_shows_under_fifo_alone():
    accesses = [("I", page * PAGE, 1) for page in (1, 2, 3, 4, 1, 2, 5, 1, 2, 3, 4, 5)]
    assert faults_of(accesses, (3, 4), Eviction.FIFO) == {3: 9, 4: 10}
    assert faults_of(accesses, (3, 4), Eviction.LRU) == {3: 10, 4: 8}


@pytest.mark.parametrize("load_address", [LOAD_ADDRESS, 0x4000000])
def test_the_program_is_found_wherever_it_was_loaded(load_address):
    lookalike = loaded([ENTRY[0], ("I", 4102, 7), ENTRY[0]], 0x7000000)
    text = lookalike + loaded([*ENTRY, ("I", 3 * PAGE, 1)], load_address) + lookalike
    assert count_text(text, paging=Paging(CODE, (2,))).faults == {2: 2}
    with pytest.raises(AscError, match="never reaches the entry point"):
        count_text(text, paging=Paging(replace(CODE, is_fixed=True), (2,)))


def test_pages_that_hold_data_too_stay_and_take_up_room(lab):
    source = CHECKOUT / "tests/programs/self_paging.c"
    apart = read_code(lab.compile(source, "-Wl,-z,separate-code"))
    together = read_code(lab.compile(source, "-Wl,-z,noseparate-code"))
    assert (apart.mixed_pages, together.mixed_pages) == (0, 2)
    assert together.evictable[0].start == PAGE

    text = loaded(ENTRY + [("I", page * PAGE, 1) for page in (2, 3, 1, 2, 3)])
    paging = Paging(replace(CODE, mixed_pages=2), (4, 5))
    assert count_text(text, paging=paging).faults == {4: 6, 5: 3}


@pytest.mark.parametrize(
    ("pages", "limits"), [(1, (4,)), (4, (4,)), (16, (4, 8, 16)), (9, (4, 8, 9))]
)
def test_default_limits(pages, limits):
    assert doubling_limits(replace(CODE, evictable=(range(pages * PAGE),))) == limits
