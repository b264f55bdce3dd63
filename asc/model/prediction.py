"""Carries out one run of `asc model`: measures the host, draws the figure and reads the log."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from asc.model import host, paper
from asc.model.code_pages import read_code
from asc.model.machine import Machine
from asc.model.paging import Eviction, Paging, doubling_limits
from asc.model.reference_log import Counts, count
from asc.model.report import Report, log_report, lucas_report, paging_report
from asc.store.atomic_files import replace_file
from asc.store.replaceable import check_replaceable, signature_check


def _machines_by_page_size(measured: Machine | None) -> list[Machine]:
    """Returns a machine for each of the page sizes in the paper's table and figure."""
    base = measured or paper.fitted_machine(paper.GEOMETRY)
    return [
        replace(base, geometry=replace(base.geometry, page_size=size)) for size in paper.PAGE_SIZES
    ]


def _write_figure(path: Path, machines: list[Machine]) -> None:
    # The plotting library is slow to import, and only this function needs it.
    from asc.model.figure import TITLE, draw

    check_replaceable(path, "figure from asc", signature_check(b"<svg", TITLE.encode()), "--figure")
    replace_file(path, draw(machines), 0o644)


@dataclass(frozen=True)
class Request:
    measures_host: bool  # If this is false, the paper's machine is used.
    sizes: Mapping[str, int]  # These replace the fields of `Geometry` with the same names.
    figure: Path | None = None
    # The remaining fields give the program that valgrind ran, and how its code is paged.
    program: Path | None = None
    native_seconds: float | None = None
    resident_pages: tuple[int, ...] | None = None
    fault_seconds: float | None = None
    eviction: Eviction = Eviction.FIFO


class Prediction:
    """One run of the model.

    The constructor does all that needs no reference log, so that a mistake shows before the log is
    read. A log may take an hour to arrive through a pipe.
    """

    def __init__(self, request: Request) -> None:
        self._native_seconds = request.native_seconds
        geometry = host.host_geometry() if request.measures_host else paper.GEOMETRY
        self._geometry = replace(geometry, **request.sizes)
        self._paging = None
        if request.program:
            code = read_code(request.program)
            limits = request.resident_pages or doubling_limits(code)
            self._paging = Paging(code, limits, request.eviction)
        self._measured = host.measure_machine(self._geometry) if request.measures_host else None
        self._fault_seconds = 0.0
        if self._paging:
            self._fault_seconds = request.fault_seconds or host.measure_fault_seconds()
        if request.figure:
            _write_figure(request.figure, _machines_by_page_size(self._measured))

    def for_papers_workload(self) -> Report:
        return lucas_report(_machines_by_page_size(self._measured))

    def count(self, log: Path | BinaryIO, progress: Callable[[int], None]) -> Counts:
        """Reads the log, and calls `progress` with the number of references read so far."""
        return count(log, self._geometry, self._paging, progress)

    def for_counts(self, counts: Counts) -> Report:
        report = log_report(self._measured or paper.described_machine(self._geometry), counts)
        if self._paging and self._native_seconds:
            report["paging"] = paging_report(
                self._paging, counts, self._native_seconds, self._fault_seconds
            )
        return report
