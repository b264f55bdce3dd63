"""Builds the JSON report of `asc model`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from asc.model import paper
from asc.model.analytic import Locality, predict
from asc.model.machine import Machine
from asc.model.paging import Paging, slowdown
from asc.model.reference_log import Counts
from asc.model.timing import simulate

Report = dict[str, Any]


def lucas_report(machines: Sequence[Machine]) -> Report:
    rows = [
        {"page_size": machine.geometry.page_size, "scheme": scheme, "model": costs.as_json()}
        for machine in machines
        for scheme, costs in predict(machine, paper.lucas(machine.geometry.page_size)).items()
    ]
    return {"machine": machines[-1].as_json(), "costs": rows}


def log_report(machine: Machine, counts: Counts) -> Report:
    simulation = simulate(machine, counts)
    rows = [
        {
            "page_size": machine.geometry.page_size,
            "scheme": scheme,
            "model": costs.as_json(),
            "simulator": simulation.costs[scheme].as_json(),
        }
        for scheme, costs in predict(machine, Locality.of(counts)).items()
    ]
    totals = {
        "references": counts.references,
        "instructions": counts.instructions,
        "disk_deviation": simulation.disk_deviation,
        **{level: asdict(traffic) for level, traffic in counts.traffic.items()},
    }
    return {"machine": machine.as_json(), "trace": totals, "costs": rows}


def paging_report(
    paging: Paging, counts: Counts, native_seconds: float, fault_seconds: float
) -> Report:
    limits = [
        {
            "resident_pages": limit,
            "faults": faults,
            "slowdown": slowdown(faults, native_seconds, fault_seconds),
        }
        for limit, faults in counts.faults.items()
    ]
    return {
        "program": str(paging.code.path),
        "code_pages": paging.code.page_count,
        "eviction": paging.eviction,
        "native_seconds": native_seconds,
        "fault_seconds": fault_seconds,
        "limits": limits,
    }
