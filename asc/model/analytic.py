"""Computes the mean cost of a memory reference, in nanoseconds, as in the paper's section 6."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from asc.model.machine import Machine
from asc.model.reference_log import Counts, Traffic


class Scheme(StrEnum):
    """Where pages are encrypted: on their way to the disk (VM), or on leaving the chip (PM)."""

    VM = "VM"
    PM = "PM"


@dataclass(frozen=True)
class Locality:
    """A workload's instructions and each memory's traffic, all per memory reference."""

    instructions: float
    cache: Traffic
    scratchpad: Traffic
    memory: Traffic

    @classmethod
    def of(cls, counts: Counts) -> Self:
        rates = {
            level: Traffic(total.misses / counts.references, total.write_backs / counts.references)
            for level, total in counts.traffic.items()
        }
        return cls(counts.instructions / counts.references, **rates)


@dataclass(frozen=True)
class Costs:
    """One scheme's times per reference.

    `plain_cpu` is the time on a machine with a cache and no encryption, with which the paper
    compares both schemes.
    """

    cpu: float
    encryption: float
    disk: float
    plain_cpu: float

    @property
    def normal(self) -> float:
        return self.cpu + self.disk

    @property
    def workload(self) -> float:
        return self.cpu + self.encryption

    @property
    def protected(self) -> float:
        return self.workload + self.disk

    @property
    def slowdown(self) -> float:
        return 1 + self.encryption / (self.plain_cpu + self.disk)

    @property
    def workload_ratio(self) -> float:
        return self.workload / self.plain_cpu

    def as_json(self) -> dict[str, float]:
        times = ("cpu", "encryption", "disk", "normal", "workload", "protected")
        return {name: getattr(self, name) for name in (*times, "slowdown", "workload_ratio")}


def predict(machine: Machine, locality: Locality) -> dict[Scheme, Costs]:
    memory, scratchpad = locality.memory, locality.scratchpad
    executing = locality.instructions * machine.instruction
    with_cache = executing + locality.cache.transfers * machine.line_transfer
    with_scratchpad = executing + scratchpad.transfers * machine.page_copy
    disk = memory.misses * machine.disk.mean_miss
    disk += memory.write_backs * machine.disk.mean_write_back
    return {
        Scheme.VM: Costs(with_cache, memory.transfers * machine.page_cipher, disk, with_cache),
        Scheme.PM: Costs(
            with_scratchpad, scratchpad.transfers * machine.page_cipher, disk, with_cache
        ),
    }
