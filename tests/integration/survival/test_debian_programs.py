"""Debian's own stripped programs do real work, hardened, as root and as an unprivileged user."""

import functools
import shutil
import signal
import urllib.request
from pathlib import Path

import pytest

from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port, nginx_arguments, redis_arguments, serving
from tests.support.processes import children_of, eventually
from tests.support.requirements import need
from tests.support.results import policy_of

PYTHON = """
import ctypes, hashlib, json, multiprocessing, os, socket, sqlite3, ssl, subprocess, threading
left, right = socket.socketpair()
threading.Thread(target=left.send, args=[b"sent"]).start()
with multiprocessing.Pool(2) as pool:
    print(right.recv(9), pool.map(abs, [-1, -2]), subprocess.check_output(["echo", "child"]))
print(ctypes.CDLL(None).syscall(39) == os.getpid(), ssl.create_default_context().protocol)
print(sqlite3.connect("db").execute("select 1").fetchall())
print(hashlib.sha256(json.dumps(sorted(os.listdir())).encode()).hexdigest())
"""
SQL = """
pragma journal_mode = wal;
create table t(n); insert into t select value from generate_series(1, 50000);
create index i on t(n); delete from t where n % 2; vacuum; select count(*), sum(n) from t;
.shell echo child
.backup copy
"""
TREE = """
mkdir -p d/e; seq 99999 > d/e/f; ln -s e d/s; ln d/e/f d/h; mkfifo d/p
touch -h -d @9 d/* d/e/f d
"""
SCRIPTS = {
    "gzip": "cp d/h f; gzip -9nk f; cksum f.gz; gzip -t f.gz; gzip -df f.gz; cksum f; ! gzip no",
    "tar": "tar czf a d; tar tvf a | sort; mkdir x; tar xf a -C x; tar df a -C x; ! tar xf no",
    "ls": "ls -lRZ --color=always d; ls -ld /etc/passwd; ! ls no",
    "cp": "cp -a d c; cp --sparse=always --backup d/h c/h; find c | sort; cksum c/h; ! cp no x",
    "sort": """
        cat d/h d/h d/h | sort -r --parallel=2 | cksum
        sort -r -S 1M -T . --compress-program=gzip d/h | cksum
    """,
    "dash": """
        dash -c 'trap "echo trapped" USR1; kill -USR1 $$; seq 3 | wc -l > f; read n < f
        (sleep 0.01; echo $n) & wait; echo ~root $(umask); dash -c "exit 3" || echo $?'
    """,
    "busybox": """
        busybox sh -c 'busybox tar cz d/e | busybox tar tz; busybox id -un
        busybox find d -type f | busybox sort | busybox xargs busybox md5sum'
    """,
    "sqlite3": 'echo "$SQL" | sqlite3 db; sqlite3 copy "pragma integrity_check"',
    "python3": 'python3 -c "$PYTHON"',
}


@pytest.fixture(scope="module")
def debian(shared_lab):
    @functools.cache
    def directories(name):
        """Returns a directory with the original, and one with the hardened program."""
        original, hardened = shared_lab.workspace(), shared_lab.workspace()
        try:
            shutil.copy(debian_program(name), original / name)
        except FileNotFoundError:
            pytest.skip(f"needs {name}")
        shared_lab.harden(original / name, output=hardened / name)
        return original, hardened

    return directories


@pytest.mark.quick_cases("gzip", "dash", "-ls")
@pytest.mark.parametrize("name", SCRIPTS)
def test_same_results(lab, debian, user, name):
    def run(directory):
        env = {
            "PATH": f"{directory}:/usr/bin:/bin",
            "SQL": SQL,
            "PYTHON": PYTHON,
            "LC_ALL": "C.UTF-8",
        }
        script = ["/bin/sh", "-ec", TREE + SCRIPTS[name]]
        return lab.run(*script, user=user, cwd=lab.workspace(user), env=env | {"HOME": "/"})

    expected, actual = map(run, debian(name))
    assert (expected.status, bool(expected.out)) == (0, True), expected
    assert actual == expected


def test_gzips_policy_is_small(debian):
    policy = policy_of(debian("gzip")[1] / "gzip")
    assert len(policy["syscalls"]) <= 45
    assert not {"execve", "execveat", "ptrace", "socket"} & set(policy["syscalls"])
    assert not policy["tracer"]


@pytest.mark.slow
@pytest.mark.parametrize("hardened", [False, True], ids=["original", "hardened"])
def test_nginx_serves_reloads_and_reopens_its_log(lab, debian, user, hardened):
    directory, port = lab.workspace(user), free_port()
    for site in ("old", "new"):
        (directory / site).mkdir()
        (directory / site / "index.html").write_text(site * 50000)
    configure = functools.partial(
        nginx_arguments, directory, port, workers=2, access_log="access.log"
    )

    def page():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/") as response:
            return response.read().decode()

    command = [debian("nginx")[hardened] / "nginx", *configure(root="old")]
    with serving(command, port, **lab.options(user)) as server:
        assert page() == "old" * 50000
        workers = eventually(lambda: len(found := set(children_of(server.pid))) == 2 and found)
        configure(root="new")
        lab.check(*command, "-s", "reload", user=user)
        eventually(lambda: not workers & set(children_of(server.pid)))
        assert page() == "new" * 50000

        log = directory / "access.log"
        log.rename(directory / "rotated.log")
        server.send_signal(signal.SIGUSR1)
        eventually(lambda: page() and log.exists() and "GET /" in log.read_text())
    assert server.returncode == 0
    assert "exited on signal" not in (directory / "error.log").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("hardened", [False, True], ids=["original", "hardened"])
def test_redis_serves_with_threads_and_saves(lab, debian, user, hardened):
    directory, port = lab.workspace(user), free_port()
    program = debian("redis-server")[hardened] / "redis-server"
    command = [program, *redis_arguments(directory, port), "--io-threads", "2"]

    def ask(*words):
        return lab.run(need("redis-cli"), "-h", "127.0.0.1", "-p", str(port), *words).out.strip()

    with serving(command, port, **lab.options(user)) as server:
        assert ask("eval", "for i = 1, 5000 do redis.call('sadd', 'big', 'm' .. i) end", "0") == ""
        assert [ask("unlink", "big"), ask("set", "key", "value")] == ["1", "OK"]
        assert ask("bgsave") == "Background saving started"
        eventually(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"))
        assert "rdb_last_bgsave_status:ok" in ask("info", "persistence")
        assert len(list(Path(f"/proc/{server.pid}/task").iterdir())) > 2
    assert server.returncode == 0
    with serving(command, port, **lab.options(user)):
        eventually(lambda: ask("get", "key") == "value")
