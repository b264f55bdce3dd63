"""Starts nginx, lighttpd and redis on loopback, and puts them under load. Tests use this too."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness.workspace import Workspace, output_of

REDIS_REQUESTS = 60_000
_NGINX_CONFIGURATION = """
daemon off;
worker_processes {workers};
pid nginx.pid;
events {{}}
http {{
    access_log {access_log};
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {{ listen 127.0.0.1:{port}; root {root}; }}
}}
"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def nginx_arguments(
    directory: Path, port: int, root: str, workers: int, access_log: str
) -> list[str]:
    text = _NGINX_CONFIGURATION.format(port=port, root=root, workers=workers, access_log=access_log)
    (directory / "nginx.conf").write_text(text)
    return ["-p", str(directory), "-c", "nginx.conf", "-e", "error.log"]


def lighttpd_arguments(directory: Path, port: int) -> list[str]:
    (configuration := directory / "lighttpd.conf").write_text(
        f'server.document-root = "{directory}"\nserver.bind = "127.0.0.1"\nserver.port = {port}\n'
        f'server.upload-dirs = ("{directory}")\nindex-file.names = ("index.html")\n'
    )
    return ["-D", "-f", str(configuration)]


def redis_arguments(directory: Path, port: int) -> list[str]:
    return ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(directory), "--save", ""]


@contextmanager
def serving(
    command: Sequence[str | Path], port: int, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a server, waits until it accepts connections on `port`, and ends it afterwards."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as server:
        try:
            deadline = time.monotonic() + 30
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} didn't start: status {server.returncode}")
                time.sleep(0.01)
            yield server
        finally:
            server.terminate()


def throughput(
    program: Path, arguments: Callable[[int], list[str]], load: Callable[[int], float]
) -> float:
    """Measures a freshly started server, so that no side keeps a lucky memory layout."""
    port = free_port()
    with serving(["taskset", "-c", core(0), program, *arguments(port)], port):
        return load(port)


def core(index: int) -> str:
    """Returns a usable core's number. Servers run on index 0, and load generators on index -1."""
    return str(sorted(os.sched_getaffinity(0))[index])


def wrk_command(port: int) -> list[str]:
    return ["taskset", "-c", core(-1), "wrk", "-t1", "-c32", "-d1s", f"http://127.0.0.1:{port}/"]


def _from_wrk(report: str, pattern: str) -> str:
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return str(re.findall(pattern, report)[0])


def wrk_requests(report: str) -> int:
    return int(_from_wrk(report, r"(\d+) requests in"))


def run_wrk(port: int) -> float:
    return float(_from_wrk(output_of(*wrk_command(port)), r"Requests/sec:\s*([\d.]+)"))


def redis_benchmark_command(port: int) -> list[str]:
    options = ["-h", "127.0.0.1", "-p", str(port), "-t", "get", "-n", str(REDIS_REQUESTS), "--csv"]
    return ["taskset", "-c", core(-1), "redis-benchmark", *options]


def run_redis_benchmark(port: int) -> float:
    report = output_of(*redis_benchmark_command(port))
    return float(report.splitlines()[1].split(",")[1].strip('"'))


def make_site(workspace: Workspace) -> str:
    """Creates a site for nginx to serve, and returns the rules that confine nginx to it."""
    (workspace.directory / "site").mkdir()
    (workspace.directory / "site/index.html").write_text("x" * 1024)
    return f"""
deny: [exec]
allow:
  - {{call: open, path: "{workspace.directory}/**", access: [read, write]}}
  - {{call: open, path: /etc/ssl/openssl.cnf}}
  - {{call: bind, address: "127.0.0.1:*"}}
  - {{call: connect, address: none}}
"""
