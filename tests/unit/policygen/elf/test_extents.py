"""Lists of ranges behave as the sets of addresses that they stand for."""

import random
from itertools import pairwise

from policygen.elf.extents import merged, pages_of, size_of, without


def test_merging_and_subtracting_agree_with_sets():
    generator = random.Random(0)

    def some_ranges():
        return [range(generator.randrange(40), generator.randrange(40)) for _ in range(4)]

    for _ in range(300):
        extents, holes = some_ranges(), some_ranges()
        joined, left = merged(extents), without(extents, holes)
        assert set().union(*joined) == set().union(*extents)
        assert all(first.stop < second.start for first, second in pairwise(joined))
        expected = set().union(*extents).difference(*holes)
        assert (set().union(*left), size_of(left)) == (expected, len(expected))


def test_a_range_has_each_page_that_it_overlaps():
    assert pages_of([range(4095, 4097), range(8192, 12288), range(20000, 20000)]) == {0, 4096, 8192}
