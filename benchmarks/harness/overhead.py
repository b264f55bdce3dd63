"""Computes overhead as the Authenticated System Calls paper does, with a confidence interval."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from scipy import stats

RUNS = 12
HEADER = "| | Original | Hardened | Overhead | 95% interval |\n|---|--:|--:|--:|---|"


def trimmed_mean(readings: Sequence[float]) -> float:
    return statistics.fmean(sorted(readings)[1:-1])


@dataclass(frozen=True)
class Overhead:
    subject: str
    percent: float
    margin: float
    costs: tuple[str, str] = ("", "")

    @classmethod
    def of(cls, subject: str, unit: str, rounds: Sequence[Sequence[float]]) -> Self:
        """Takes the trimmed mean of the ratios, since a round's two readings share their noise."""
        percents = [100 * (hardened / original - 1) for original, hardened in rounds]
        # This is Tukey and McLaughlin's interval. The spread of the readings that remain after
        # trimming would give too narrow a one.
        one_reading = 1.5 / len(percents)  # SciPy takes a fraction, and rounds it down.
        _, high = stats.mstats.trimmed_mean_ci(percents, limits=(one_reading, one_reading))
        means = map(trimmed_mean, zip(*rounds, strict=True))
        original, hardened = (f"{mean:,.{3 if mean < 10 else 0}f} {unit}" for mean in means)
        percent = trimmed_mean(percents)
        return cls(subject, percent, float(high) - percent, (original, hardened))

    @classmethod
    def mean_of(cls, parts: Sequence[Self], subject: str = "mean") -> Self:
        """Averages several overheads. They were measured apart, so their errors are independent."""
        margin = math.hypot(*(part.margin for part in parts)) / len(parts)
        return cls(subject, statistics.fmean(part.percent for part in parts), margin)

    def row(self) -> str:
        interval = f"{self.percent - self.margin:.2f} to {self.percent + self.margin:.2f}"
        cells = [self.subject, *self.costs, f"{self.percent:.2f}%", interval]
        return f"| {' | '.join(cells)} |"
