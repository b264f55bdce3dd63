"""One run of `asc model`: what it measures, draws and counts, and in which order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from asc.model import host, paper
from asc.model.code_pages import read_code
from asc.model.machine import Machine
from asc.model.paging import Eviction, Paging, doubling_limits
from asc.model.reference_log import Counts, count
from asc.model.report import Report, lucas_report, paging_report, trace_report
from asc.store.atomic_files import replace_file
from asc.store.replaceable import check_replaceable, has_mark


def _papers_two_machines(measured: Machine | None) -> list[Machine]:
    """One for each of the page sizes in its table and its figure."""
    base = measured or paper.fitted_machine(paper.GEOMETRY)
    return [
        replace(base, geometry=replace(base.geometry, page_size=size)) for size in paper.PAGE_SIZES
    ]


def _write_figure(path: Path, machines: list[Machine]) -> None:
    # Imported late, since only this needs the plotting library.
    from asc.model.figure import TITLE, draw

    check_replaceable(path, "figure of asc's", has_mark(b"<svg", TITLE.encode()), "--figure")
    replace_file(path, draw(machines), 0o644)


@dataclass(frozen=True)
class Request:
    measures_host: bool  # else the machine is the paper's
    sizes: Mapping[str, int]  # the fields of `Geometry` to replace
    figure: Path | None = None
    # The traced program, and how its code is paged.
    program: Path | None = None
    native_seconds: float | None = None
    resident_pages: tuple[int, ...] | None = None
    fault_seconds: float | None = None
    eviction: Eviction = Eviction.FIFO


class Prediction:
    """Its constructor does all that needs no trace, which may take an hour and come only once."""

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
            _write_figure(request.figure, _papers_two_machines(self._measured))

    def for_papers_workload(self) -> Report:
        return lucas_report(_papers_two_machines(self._measured))

    def count(self, trace: Path | BinaryIO, progress: Callable[[int], None]) -> Counts:
        """`progress` is told how many references have been read."""
        return count(trace, self._geometry, self._paging, progress)

    def for_counts(self, counts: Counts) -> Report:
        report = trace_report(self._measured or paper.described_machine(self._geometry), counts)
        if self._paging and self._native_seconds:
            report["paging"] = paging_report(
                self._paging, counts, self._native_seconds, self._fault_seconds
            )
        return report
