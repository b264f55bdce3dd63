"""Measures the cost of protected variables."""

import json
from collections.abc import Iterator
from functools import partial

from benchmarks.cases.servers import ROUNDS
from benchmarks.harness.comparison import Comparison, interleave
from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import (
    make_site,
    nginx_arguments,
    redis_arguments,
    run_redis_benchmark,
    run_wrk,
    throughput,
)
from benchmarks.harness.workspace import Workspace, output_of

FILTER_ALONE = "libraries: []\ndeny: [exec]\non_violation: kill\n"
FUNCTION_POINTERS = f"{FILTER_ALONE}protect: [function-pointers]"


def events(workspace: Workspace) -> Iterator[Comparison]:
    original, hardened = workspace.pair(
        workspace.compile("events"), "events", "protect: [variable]"
    )
    runs = ((original, "getppid"), (hardened, "load"), (hardened, "store"))
    call, load, store = interleave(31, *(lambda run=run: float(output_of(*run)) for run in runs))
    yield Comparison("a recorded load, against getppid", "ns", call, load)
    yield Comparison("a recorded store, which is two events", "ns", call, store)


def servers(workspace: Workspace) -> Iterator[Comparison]:
    make_site(workspace)
    nginx = partial(nginx_arguments, workspace.directory, root="site", workers=1, access_log="off")
    for name, arguments, load in (
        ("nginx", nginx, run_wrk),
        ("redis-server", partial(redis_arguments, workspace.directory), run_redis_benchmark),
    ):
        policies = (FILTER_ALONE, FUNCTION_POINTERS)
        programs = [workspace.pair(debian_program(name), name, text)[1] for text in policies]
        report = json.loads(output_of("asc", "show", "--json", programs[1]))["protection"]
        counts = (
            f"{len(report['variables'])} protected, {sum(report['left_out'].values())} left out"
        )
        runs = (partial(throughput, program, arguments, load) for program in programs)
        filtered, protected = interleave(ROUNDS, *runs)
        subject = f"{name}'s function pointers ({counts}), against the filter alone"
        yield Comparison(subject, "req/s", filtered, protected)
