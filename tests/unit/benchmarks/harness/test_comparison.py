"""Comparing two series of measurements."""

from itertools import count

from benchmarks.harness.comparison import Comparison, interleave


def test_the_order_reverses_in_each_round():
    clock = count().__next__
    assert interleave(3, clock, clock) == [[0, 3, 4], [1, 2, 5]]


def test_the_ratio_is_the_median_of_the_rounds_ratios():
    row = Comparison("app", "s", [1, 2, 10], [2, 6, 5]).row()
    assert row == "| app | 2.00 s | 5.00 s | 2.00 | 1.25 to 2.50 |"
