"""Debian's servers work under load with their function pointers protected."""

import shutil
import signal
import socket

import pytest

from benchmarks.cases.protection import FUNCTION_POINTERS
from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port, nginx_arguments, redis_arguments, serving
from tests.support.processes import eventually
from tests.support.requirements import need
from tests.support.results import KILLED, policy_of

pytestmark = pytest.mark.slow

REQUESTS = 1_000_000
PIPELINE = 250


def protected(lab, name):
    (lab / "out").mkdir()
    original = shutil.copy(debian_program(name), lab / name)
    hardened = lab.use_own_store().harden(original, FUNCTION_POINTERS, output=lab / "out" / name)
    report = policy_of(hardened)
    assert (report["tracer"], report["protection"]["sensitive_calls"]) == ([], "hooked")
    return original, hardened, {v["name"]: v for v in report["protection"]["variables"]}


def fetch(port, count):
    request = b"GET /%s HTTP/1.1\r\nHost: a\r\n%s\r\n"
    kinds = [(b"", b""), (b"missing", b""), (b"", b"Range: bytes=0-1\r\n"), (b"", b""), (b"", b"")]
    text = b"".join(request % kinds[i % len(kinds)] for i in range(count - 1))
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(text + request % (b"", b"Connection: close\r\n"))
        return connection.makefile("rb").read().count(b"HTTP/1.1 ")


def test_nginx(lab):
    _, hardened, variables = protected(lab, "nginx")
    assert {"ngx_http_top_header_filter", "ngx_event_actions+0x38"} <= variables.keys()
    lab.write("site/index.html", "hello")
    port = free_port()
    arguments = nginx_arguments(lab.directory, port, "site", workers=2, access_log="off")
    text = (lab / "nginx.conf").read_text()
    lab.write("nginx.conf", text.replace("root site;", "root site; log_not_found off;"))
    with serving([hardened, *arguments], port, **lab.options()) as server:
        assert sum(fetch(port, PIPELINE) for _ in range(REQUESTS // PIPELINE)) == REQUESTS
        # The master stores the whole chain of filters again, and forks new workers.
        workers = lab.check("pgrep", "-P", str(server.pid)).split()
        server.send_signal(signal.SIGHUP)
        eventually(
            lambda: not set(workers) & set(lab.run("pgrep", "-P", str(server.pid)).out.split())
        )
        assert fetch(port, PIPELINE) == PIPELINE
    assert (server.returncode, lab.events()) == (0, [])
    assert "exited on signal" not in (lab / "error.log").read_text()


def redirect(pid, program, variable, target):
    """Overwrites a function pointer through /proc/PID/mem, as an overflow would."""
    with open(f"/proc/{pid}/maps") as maps:
        base = next(int(line.split("-")[0], 16) for line in maps if str(program) in line)
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(base + int(variable["address"], 16))
        memory.write((base + target).to_bytes(8, "little"))


def test_redis(lab, root):
    original, hardened, variables = protected(lab, "redis-server")
    symbols = (
        line.split() for line in lab.check("nm", "-D", "--defined-only", original).splitlines()
    )
    clock = next(int(address, 16) for address, _, name in symbols if name == "ustime")
    # This function counts a client's subscriptions, and UNSUBSCRIBE answers with its result.
    counter = "pubSubType+0x10"
    for program in (original, hardened):
        port = free_port()
        client = ("-h", "127.0.0.1", "-p", str(port))
        command = [program, *redis_arguments(lab.directory, port), "--io-threads", "2"]
        with serving(command, port, **lab.options()) as server:
            if program == hardened:
                load = ("-t", "set,get,incr,lpush", "-n", str(REQUESTS // 4), "-P", "50", "-c", "4")
                lab.check(need("redis-benchmark"), *client, *load)
                assert lab.check("redis-cli", *client, "get", "counter:__rand_int__") == "250000\n"
                lab.check("redis-cli", *client, "bgsave")
                eventually((lab / "dump.rdb").exists)
                assert lab.events() == []
            assert lab.check("redis-cli", *client, "unsubscribe").split() == ["unsubscribe", "0"]
            redirect(server.pid, program, variables[counter], clock)
            answer = lab.run("redis-cli", *client, "unsubscribe").out.split()
        if program == original:
            assert int(answer[-1]) != 0
        else:
            assert answer == []
    assert server.returncode in KILLED
    assert [event["variable"] for event in lab.events()] == [counter]
