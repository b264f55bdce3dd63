"""The cost of one call, and of one start."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.workshop import Comparison, Workshop, debian_program, interleave, output_of


def _number(*command: str | Path) -> float:
    return float(output_of(*command))


def calls(shop: Workshop) -> Iterator[Comparison]:
    original, hardened = shop.pair(shop.compile("getppid", "-lseccomp"), "getppid")
    names = json.loads(output_of("asc", "show", "--json", hardened))["syscalls"]
    native, listed, filtered = interleave(
        31,
        partial(_number, original),
        partial(_number, original, *names),
        partial(_number, hardened),
    )
    yield Comparison("getppid, against no filter", "ns", native, filtered)
    yield Comparison("getppid, against a libseccomp list", "ns", listed, filtered, "≤ 1.12")


def starts(shop: Workshop) -> Iterator[Comparison]:
    timer = shop.compile("start")
    for name, note, goal in (("gzip", "", "≤ 3"), ("sort", ", with the tracer", "")):
        pair = shop.pair(debian_program(name), name)
        original, hardened = interleave(31, *(partial(_number, timer, path) for path in pair))
        yield Comparison(f"start of {name}{note}", "ms", original, hardened, goal)
