"""How asc-simulator parses a reference log, and simulates the memories."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asc.model import paper
from asc.model.geometry import Geometry
from asc.model.reference_log import count
from policygen.errors import AscError
from tests.support.reference_logs import as_text, count_text, expected_traffic

FETCH = "I  00001000,4\n"

addresses = st.builds(
    int.__add__, st.sampled_from([0, 0x1FFF000000, 2**64 - 2048]), st.integers(0, 1500)
)
references = st.lists(
    st.tuples(st.sampled_from("ILSM"), addresses, st.integers(1, 160)), min_size=30, max_size=120
)
geometries = st.builds(
    Geometry,
    fast_memory=st.integers(128, 1024),
    line_size=st.sampled_from([16, 32]),
    ways=st.integers(1, 4),
    page_size=st.sampled_from([64, 128]),
    memory=st.integers(128, 4096),
)


@given(references, geometries)
def test_misses_are_those_of_a_plain_simulation(accesses, geometry):
    accesses = [("I", 0, 1), *accesses]
    counts = count_text(as_text(accesses), geometry)
    assert counts.traffic == expected_traffic(accesses, geometry)
    assert counts.references == len(accesses)
    assert counts.instructions == sum(kind == "I" for kind, _, _ in accesses)


def test_other_lines_are_passed_over():
    # The end of the long line looks like a reference, and starts exactly where the reader refills
    # its buffer.
    long_line = "x" * 65536 + FETCH
    counts = count_text(f"==1== Lackey\n--1-- note\n{FETCH}\nI am output\n{long_line}{FETCH}")
    assert (counts.references, counts.foreign_lines) == (2, 3)


@pytest.mark.parametrize(
    "rest",
    [
        *("", "1000", ",4", "1000,", "1000,0", "10g0,4", "1000,4 x", "1000,-4", "1000,99999"),
        *("1" * 17 + ",4", "f" * 16 + ",2"),
    ],
)
def test_a_damaged_reference_is_refused(rest):
    with pytest.raises(AscError, match="line 2 of the log is a damaged reference"):
        count_text(f"{FETCH} S {rest}\n{FETCH}")


@given(st.text("ILSM ,\n=019af\0\xff", max_size=40))
def test_any_text_is_counted_or_refused_for_a_reason(noise):
    text = f"{FETCH} L 1{noise}"
    try:
        outcome = count_text(text, paper.GEOMETRY).references
    except AscError as error:
        outcome = error.cause
    well_formed = re.findall(r"^(?:I | [LSM]) [0-9a-f]+,[0-9]+$", text, re.M)
    assert outcome == len(well_formed) or re.search("damaged|in the middle", outcome)


def test_progress_is_reported(lab):
    seen = []
    count(lab.write("log", FETCH * 2_500_000), on_progress=seen.append)
    assert seen == [1 << 20, 2 << 20, 2_500_000]
