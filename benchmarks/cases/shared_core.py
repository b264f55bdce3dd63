"""Compares two servers that share one core, so that a noisy machine slows both alike."""

import json
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from benchmarks.harness.comparison import Comparison
from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import (
    REDIS_REQUESTS,
    core,
    free_port,
    make_site,
    nginx_arguments,
    redis_arguments,
    redis_benchmark_command,
    serving,
    wrk_command,
    wrk_requests,
)
from benchmarks.harness.workspace import Workspace, output_of

_ROUNDS = 21
_Command: TypeAlias = Sequence[str | Path]
_CONFINED = """\
paths: landlock
allow:
  - {{call: open, path: ["{directory}/site/**", /etc/ssl/openssl.cnf, "/proc/**"]}}
  - {{call: open, path: "{directory}/state/**", access: [read, write]}}
  - {{call: bind, address: ["*:{ports[0]}", "*:{ports[1]}"]}}
  - {{call: connect, address: none}}
"""
_SELF = "children: []\ndeny: [chmod, chown, utimes, xattr]\n"
_NO_EXEC = "deny: [exec, chmod, chown, utimes, xattr]\n"
_CRITICAL = "site_checks: critical\n"
_LANDLOCK_VARIANTS = {
    "`children: []`": _SELF,
    "`children: []`, `site_checks: critical`": _SELF + _CRITICAL,
    "`deny: [exec]`, `site_checks: critical`": _NO_EXEC + _CRITICAL,
}


@dataclass(frozen=True)
class _Server:
    program: str
    arguments: Callable[[Path, int], list[str]]
    load: Callable[[int], list[str]]
    requests: Callable[[str], int]  # This reads their number from the load's report.


_NGINX = _Server(
    "nginx",
    lambda directory, port: nginx_arguments(
        directory, port, str(directory.parents[1] / "site"), 1, "off"
    ),
    wrk_command,
    wrk_requests,
)
_REDIS = _Server("redis-server", redis_arguments, redis_benchmark_command, lambda _: REDIS_REQUESTS)


def _seconds(pid: int) -> float:
    """Returns the processor time of a process's main thread and of its children."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    return own + sum(_seconds(int(child)) for child in children)


class _Race:
    def __init__(self, workspace: Workspace, server: _Server) -> None:
        self._state, self._server = workspace.directory / "state", server
        self.ports = free_port(), free_port()
        for port in self.ports:
            (self._state / str(port)).mkdir(parents=True, exist_ok=True)

    def _round(self, commands: Sequence[_Command]) -> list[float]:
        """Returns each server's requests per second of its processor time."""
        with ExitStack() as stack:
            pids = []
            for port, command in zip(self.ports, commands, strict=True):
                arguments = self._server.arguments(self._state / str(port), port)
                pinned: list[str | Path] = ["taskset", "-c", core(0), *command, *arguments]
                pids.append(stack.enter_context(serving(pinned, port)).pid)
            before = list(map(_seconds, pids))
            loads = [
                subprocess.Popen(self._server.load(port), stdout=subprocess.PIPE, text=True)
                for port in self.ports
            ]
            counts = [self._server.requests(load.communicate()[0]) for load in loads]
            return [
                count / (_seconds(pid) - start)
                for count, pid, start in zip(counts, pids, before, strict=True)
            ]

    def compare(self, name: str, baseline: _Command, variant: _Command) -> Comparison:
        # nginx's first start makes its directories with chown, which a variant may be denied.
        self._round([baseline, baseline])
        orders = [(-1) ** turn for turn in range(_ROUNDS)]
        rounds = [self._round([baseline, variant][::order])[::order] for order in orders]
        before, after = map(list, zip(*rounds, strict=True))
        return Comparison(f"{self._server.program}, {name}", "req/s", before, after)


def nginx(workspace: Workspace) -> Iterator[Comparison]:
    make_site(workspace)
    race = _Race(workspace, _NGINX)
    original, hardened = workspace.pair(debian_program("nginx"), "nginx")
    variants = {
        "the original again": [original],
        "a filter of two instructions": [workspace.compile("minimal_filter"), original],
        "asc": [hardened],
    }
    for name, variant in variants.items():
        yield race.compare(name, [original], variant)


def nginx_critical(workspace: Workspace) -> Iterator[Comparison]:
    make_site(workspace)
    original, hardened = workspace.pair(debian_program("nginx"), "nginx", "site_checks: critical")
    policy = json.loads(output_of("asc", "show", "--json", hardened))
    if not policy["by_number"]:
        raise RuntimeError(f"no call is allowed by number: {policy['warnings']}")
    launcher = workspace.compile("listed_filter", "-lseccomp")
    listed: list[str | Path] = [launcher, ",".join(policy["syscalls"]), original]
    name = "`site_checks: critical`, against a libseccomp list"
    yield _Race(workspace, _NGINX).compare(name, listed, [hardened])


def landlock(workspace: Workspace) -> Iterator[Comparison]:
    """Confines each server to its directory and its port."""
    make_site(workspace)
    for server in (_NGINX, _REDIS):
        race, program = _Race(workspace, server), debian_program(server.program)
        rules = _CONFINED.format(directory=workspace.directory, ports=race.ports)
        for name, keys in _LANDLOCK_VARIANTS.items():
            original, hardened = workspace.pair(program, server.program, keys + rules)
            policy = json.loads(output_of("asc", "show", "--json", hardened))
            if policy["tracer"]:
                raise RuntimeError(f"{program} needs a tracer: {policy['tracer']}")
            yield race.compare(f"Landlock, {name}", [original], [hardened])
