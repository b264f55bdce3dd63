"""A range of bytes is followed back only while it comes from one source."""

import pytest

from policygen.ghidra.byte_ranges import Part, source_of
from policygen.ghidra.export import Graph, Node

HIGH, LOW, JOINED, EXTENDED = range(4)
NODES = (
    Node("INPUT", 3, 0, ()),
    Node("CONSTANT", 1, 39, ()),
    Node("PIECE", 4, 0, (HIGH, LOW)),
    Node("INT_ZEXT", 8, 0, (JOINED,)),
)


@pytest.mark.parametrize(
    ("offset", "size", "expected"),
    [
        (0, 1, Part(LOW, 0, 1)),
        (2, 2, Part(HIGH, 1, 2)),
        (0, 2, Part(JOINED, 0, 2)),
        (3, 2, Part(EXTENDED, 3, 2)),
    ],
)
def test_the_source_of_some_bytes(offset, size, expected):
    assert source_of(Graph(NODES, {}, frozenset()), Part(EXTENDED, offset, size)) == expected
