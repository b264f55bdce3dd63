"""P-code operations on sets of values give every possible result, or give up."""

import pytest

from policygen.ghidra.operations import MAX_VALUES, apply, numbers, union
from policygen.ghidra.reduced import Address


def of(*values):
    return frozenset(values)


@pytest.mark.parametrize(
    ("operation", "inputs", "expected"),
    [
        ("INT_ADD", [of(1, 2), of(10, 20)], of(11, 12, 21, 22)),
        ("INT_SUB", [of(0), of(1)], of(0xFFFFFFFF)),
        ("INT_LEFT", [of(1), of(2**31)], of(0)),
        ("INT_AND", [None, of(5)], of(0, 1, 4, 5)),
        ("INT_AND", [of(5), None], of(0, 1, 4, 5)),
        ("INT_SRIGHT", [None, of(31)], of(0, 0xFFFFFFFF)),
        ("INT_AND", [None, of(0xFF)], None),
        ("INT_ADD", [None, of(1)], None),
        ("INT_DIV", [of(4), of(2)], None),
    ],
)
def test_arithmetic_on_32_bits(operation, inputs, expected):
    assert apply(operation, 4, inputs, [4, 4]) == expected


def test_an_address_takes_an_offset_but_never_becomes_a_number():
    table = of(Address(0x2000))
    assert apply("INT_ADD", 8, [of(0, 4), table], [8, 8]) == of(Address(0x2000), Address(0x2004))
    assert apply("INT_ADD", 8, [table, table], [8, 8]) is None
    assert numbers(table | of(1)) is None


def test_a_union_is_unknown_if_a_part_is_or_if_it_is_too_large():
    full = frozenset(range(MAX_VALUES))
    assert union(full, of(0)) == full
    assert union(full, of(MAX_VALUES)) is None
    assert union(of(1), None) is None
