"""Describes a program's protected variables for `asc show` and `asc-install`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from policygen.phrases import counted
from policygen.policy.protection import Protection

ISOLATION = {
    "protection key": "under a protection key, so that no stray write can reach them",
    "hidden": "only hidden, at a random address: this processor has no protection keys",
}
_SENSITIVE_CALLS = {
    "hooked": "checked by hooks at {} sites, which assume intact control flow",
    "held": "held by the tracer until the access log has been checked",
}


def isolation_on_this_host() -> str:
    with contextlib.suppress(OSError):
        if "ospke" in Path("/proc/cpuinfo").read_text().split():
            return "protection key"
    return "hidden"


def describe(protection: Protection) -> dict[str, Any]:
    return {
        "variables": [
            v._asdict() | {"address": v.address and hex(v.address)} for v in protection.variables
        ],
        "left_out": protection.left_out,
        "sensitive_calls": "held" if protection.holds_calls else "hooked",
        "hook_count": protection.hook_count,
        "isolation": isolation_on_this_host(),
    }


def headline(report: dict[str, Any]) -> str:
    variables, left_out = report["variables"], sum(report["left_out"].values())
    loads, stores = (sum(v[key] for v in variables) for key in ("loads", "stores"))
    return (
        f"{counted(len(variables), 'variable')} protected at {counted(loads, 'load')} and "
        f"{counted(stores, 'store')}"
        + (f"; {counted(left_out, 'function pointer')} left out" if left_out else "")
    )


def lines(report: dict[str, Any]) -> Iterator[str]:
    yield f"{headline(report)}:"
    for v in report["variables"]:
        place = f"{counted(v['size'], 'byte')} at {v['address']}" if v["address"] else "anywhere"
        uses = f"{counted(v['loads'], 'load')}, {counted(v['stores'], 'store')}"
        yield f"  {v['name']:40} {place:24} {uses}"
    yield from (f"  left out: {count}, since {why}" for why, count in report["left_out"].items())
    if not report["variables"]:
        return
    calls = _SENSITIVE_CALLS[report["sensitive_calls"]].format(report["hook_count"])
    yield f"sensitive calls: {calls}"
    yield f"access log and remembered values: {ISOLATION[report['isolation']]}"
