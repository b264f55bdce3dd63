"""Models how long a page miss waits for the disk, in nanoseconds, as a mean and as samples."""

import math
from dataclasses import dataclass
from functools import cached_property
from random import Random
from statistics import fmean


@dataclass(frozen=True)
class MechanicalDisk:
    """The disk of the paper's section 4. Swap space is at one end, and the heads start anywhere."""

    least_seek: float
    average_seek: float
    longest_seek: float
    cylinders: int
    revolution: float
    buffer_hit_rate: float
    page_transfer: float

    @cached_property
    def _seeks(self) -> list[float]:
        """The seek time for each distance in cylinders, by Lee and Katz's curve."""
        least, average, longest = self.least_seek, self.average_seek, self.longest_seek
        speeding_up = (-10 * least + 15 * average - 5 * longest) / (3 * math.sqrt(self.cylinders))
        coasting = (7 * least - 15 * average + 8 * longest) / (3 * self.cylinders)
        return [least + speeding_up * math.sqrt(n) + coasting * n for n in range(self.cylinders)]

    @cached_property
    def mean_miss(self) -> float:
        positioning = fmean(self._seeks) + self.revolution / 2
        return (1 - self.buffer_hit_rate) * positioning + self.page_transfer

    @cached_property
    def mean_write_back(self) -> float:
        """The time that a write-back adds to a miss.

        The read that follows needs no seek, which offsets part of the write's own seek.
        """
        return self.buffer_hit_rate * fmean(self._seeks) + self.revolution / 2 + self.page_transfer

    def draw_miss(self, random: Random, writes_back: bool) -> float:
        delay = self.page_transfer
        if writes_back:
            delay += random.choice(self._seeks) + self._rotation(random) + self.page_transfer
        if random.random() >= self.buffer_hit_rate:
            delay += self._rotation(random) + (0 if writes_back else random.choice(self._seeks))
        return delay

    def _rotation(self, random: Random) -> float:
        return random.random() * self.revolution


@dataclass(frozen=True)
class SampledDisk:
    """A disk that is described by measured delays."""

    reads: tuple[float, ...]
    writes: tuple[float, ...]

    @property
    def mean_miss(self) -> float:
        return fmean(self.reads)

    @property
    def mean_write_back(self) -> float:
        return fmean(self.writes)

    def draw_miss(self, random: Random, writes_back: bool) -> float:
        return random.choice(self.reads) + (random.choice(self.writes) if writes_back else 0)


Disk = MechanicalDisk | SampledDisk
