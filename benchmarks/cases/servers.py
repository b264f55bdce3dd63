"""Measures the throughput of hardened nginx and redis on loopback."""

from collections.abc import Iterator
from functools import partial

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
from benchmarks.harness.workspace import Workspace

ROUNDS = 61


def nginx(workspace: Workspace) -> Iterator[Comparison]:
    rules = make_site(workspace)
    arguments = partial(
        nginx_arguments, workspace.directory, root="site", workers=1, access_log="off"
    )
    for note, text, rounds in (
        ("", "", ROUNDS),
        (", `paths: exact`", rules, ROUNDS // 6),
    ):
        pair = workspace.pair(debian_program("nginx"), "nginx", text)
        runs = (partial(throughput, program, arguments, run_wrk) for program in pair)
        original, hardened = interleave(rounds, *runs)
        yield Comparison(f"nginx under wrk{note}", "req/s", original, hardened)


def redis(workspace: Workspace) -> Iterator[Comparison]:
    arguments = partial(redis_arguments, workspace.directory)
    pair = workspace.pair(debian_program("redis-server"), "redis-server")
    runs = (partial(throughput, program, arguments, run_redis_benchmark) for program in pair)
    original, hardened = interleave(ROUNDS, *runs)
    yield Comparison("redis under redis-benchmark", "req/s", original, hardened)
