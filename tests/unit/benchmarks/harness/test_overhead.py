"""The trimmed mean of a benchmark's overhead, and its confidence interval."""

import random

import pytest

from benchmarks.harness.overhead import RUNS, Overhead


def test_the_extremes_are_dropped():
    rounds = [(1, 1.02)] * (RUNS - 2) + [(1, 9), (1, 0.1)]
    overhead = Overhead.of("app", "s", rounds)
    assert overhead.row() == "| app | 1.000 s | 1.020 s | 2.00% | 2.00 to 2.00 |"


@pytest.mark.parametrize("parts", [1, 9])
def test_the_interval_holds_the_truth_about_95_times_in_100(parts):
    generator = random.Random(1)

    def measure():
        speeds = [generator.uniform(1, 2) for _ in range(RUNS)]
        return Overhead.of("app", "s", [(m, m * generator.gauss(1.02, 0.005)) for m in speeds])

    means = [Overhead.mean_of([measure() for _ in range(parts)]) for _ in range(300)]
    assert 0.92 < sum(abs(mean.percent - 2) < mean.margin for mean in means) / len(means) < 0.99
