"""Throughput of nginx and redis on loopback. The tests start them in the same way."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.workshop import Comparison, Workshop, debian_program, interleave, output_of

ROUNDS = 61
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


def nginx_arguments(folder: Path, port: int, root: str, workers: int, access_log: str) -> list[str]:
    text = _NGINX_CONFIGURATION.format(port=port, root=root, workers=workers, access_log=access_log)
    (folder / "nginx.conf").write_text(text)
    return ["-p", str(folder), "-c", "nginx.conf", "-e", "error.log"]


def lighttpd_arguments(folder: Path, port: int) -> list[str]:
    (configuration := folder / "lighttpd.conf").write_text(
        f'server.document-root = "{folder}"\nserver.bind = "127.0.0.1"\nserver.port = {port}\n'
        f'server.upload-dirs = ("{folder}")\nindex-file.names = ("index.html")\n'
    )
    return ["-D", "-f", str(configuration)]


def redis_arguments(folder: Path, port: int) -> list[str]:
    return ["--bind", "127.0.0.1", "--port", str(port), "--dir", str(folder), "--save", ""]


@contextmanager
def serving(
    command: Sequence[str | Path], port: int, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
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
    """A new server for each round, so that no side keeps a lucky memory layout."""
    port = free_port()
    with serving(["taskset", "-c", core(0), program, *arguments(port)], port):
        return load(port)


def core(index: int) -> str:
    """The server gets the first core, and its load the last."""
    return str(sorted(os.sched_getaffinity(0))[index])


def wrk_command(port: int) -> list[str]:
    return ["taskset", "-c", core(-1), "wrk", "-t1", "-c32", "-d1s", f"http://127.0.0.1:{port}/"]


def run_wrk(port: int) -> float:
    report = output_of(*wrk_command(port))
    if "Non-2xx" in report:
        raise RuntimeError(report)
    return float(re.findall(r"Requests/sec:\s*([\d.]+)", report)[0])


def run_redis_benchmark(port: int) -> float:
    options = ["-h", "127.0.0.1", "-p", str(port), "-t", "get", "-n", "60000", "--csv"]
    report = output_of("taskset", "-c", core(-1), "redis-benchmark", *options)
    return float(report.splitlines()[1].split(",")[1].strip('"'))


def make_site(shop: Workshop) -> str:
    """Returns the rules that confine nginx to it."""
    (shop.folder / "site").mkdir()
    (shop.folder / "site/index.html").write_text("x" * 1024)
    return f"""
deny: [exec]
allow:
  - {{call: open, path: "{shop.folder}/**", access: [read, write]}}
  - {{call: open, path: /etc/ssl/openssl.cnf}}
  - {{call: bind, address: "127.0.0.1:*"}}
  - {{call: connect, address: none}}
"""


def nginx(shop: Workshop) -> Iterator[Comparison]:
    rules = make_site(shop)
    arguments = partial(nginx_arguments, shop.folder, root="site", workers=1, access_log="off")
    for note, text, rounds in (
        ("", "", ROUNDS),
        (", `paths: landlock`", f"paths: landlock{rules}", ROUNDS),
        (", `paths: exact`", rules, ROUNDS // 6),
    ):
        pair = shop.pair(debian_program("nginx"), "nginx", text)
        runs = (partial(throughput, program, arguments, run_wrk) for program in pair)
        original, hardened = interleave(rounds, *runs)
        yield Comparison(f"nginx under wrk{note}", "req/s", original, hardened)


def redis(shop: Workshop) -> Iterator[Comparison]:
    arguments = partial(redis_arguments, shop.folder)
    pair = shop.pair(debian_program("redis-server"), "redis-server")
    runs = (partial(throughput, program, arguments, run_redis_benchmark) for program in pair)
    original, hardened = interleave(ROUNDS, *runs)
    yield Comparison("redis under redis-benchmark", "req/s", original, hardened)
