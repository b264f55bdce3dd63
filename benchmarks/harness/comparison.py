"""Compares two series of measurements that were taken in alternation, and prints their ratio."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Comparison:
    subject: str
    unit: str
    baseline: list[float]
    measured: list[float]

    def row(self) -> str:
        """Formats a table row.

        Ratios are taken per round, since adjacent runs share their noise.
        """
        ratios = [m / b for b, m in zip(self.baseline, self.measured, strict=True)]
        low, middle, high = statistics.quantiles(ratios, n=4, method="inclusive")
        values = (
            f"{statistics.median(v):,.{0 if v[0] > 99 else 2}f} {self.unit}"
            for v in (self.baseline, self.measured)
        )
        cells = [self.subject, *values, f"{middle:.2f}", f"{low:.2f} to {high:.2f}"]
        return f"| {' | '.join(cells)} |"


def interleave(rounds: int, *measurements: Callable[[], float]) -> list[list[float]]:
    """Returns each measurement's results. The order reverses each round, to cancel warm-up."""
    results: list[list[float]] = [[] for _ in measurements]
    order = list(enumerate(measurements))
    for _ in range(rounds):
        for index, measure in order:
            results[index].append(measure())
        order.reverse()
    return results
