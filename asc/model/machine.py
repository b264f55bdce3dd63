"""Holds the parameters of a simulated machine. All times are in nanoseconds."""

from dataclasses import asdict, dataclass
from typing import Any

from asc.model.disk import Disk
from asc.model.geometry import KIB, Geometry


@dataclass(frozen=True)
class Machine:
    geometry: Geometry
    instruction: float
    line_transfer: float
    copy_per_kib: float
    cipher_per_kib: float
    disk: Disk

    @property
    def page_copy(self) -> float:
        return self.copy_per_kib * self.geometry.page_size / KIB

    @property
    def page_cipher(self) -> float:
        return self.cipher_per_kib * self.geometry.page_size / KIB

    def as_json(self) -> dict[str, Any]:
        return asdict(self.geometry) | {
            "instruction_ns": self.instruction,
            "line_transfer_ns": self.line_transfer,
            "copy_per_kib_ns": self.copy_per_kib,
            "cipher_per_kib_ns": self.cipher_per_kib,
            "disk_miss_ns": self.disk.mean_miss,
            "disk_write_back_ns": self.disk.mean_write_back,
        }
