"""The Authenticated System Calls paper's statistic, with a confidence interval added."""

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
        """Both readings of a round share the machine's mood, so their ratio is what is trimmed."""
        percents = [100 * (hardened / original - 1) for original, hardened in rounds]
        # Tukey and McLaughlin's: the spread of the readings kept would give too narrow an interval.
        one_reading = 1.5 / len(percents)  # as a share, which SciPy rounds down
        _, high = stats.mstats.trimmed_mean_ci(percents, limits=(one_reading, one_reading))
        means = map(trimmed_mean, zip(*rounds, strict=True))
        original, hardened = (f"{mean:,.{3 if mean < 10 else 0}f} {unit}" for mean in means)
        percent = trimmed_mean(percents)
        return cls(subject, percent, float(high) - percent, (original, hardened))

    @classmethod
    def mean_of(cls, parts: Sequence[Self], subject: str = "mean") -> Self:
        """The parts were measured at different times, so their errors count as independent."""
        margin = math.hypot(*(part.margin for part in parts)) / len(parts)
        return cls(subject, statistics.fmean(part.percent for part in parts), margin)

    def row(self) -> str:
        interval = f"{self.percent - self.margin:.2f} to {self.percent + self.margin:.2f}"
        cells = [self.subject, *self.costs, f"{self.percent:.2f}%", interval]
        return f"| {' | '.join(cells)} |"
