"""Each of Debian's programs agrees with itself and with its hardened copy, twenty times over."""

import json
import os
import shlex
import shutil
import subprocess
import urllib.request
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port, lighttpd_arguments, serving
from rewriter.native import tandem_path
from tests.support.paths import ASC

RUNS = 20
PYTHON = """
import concurrent.futures, hashlib, json, os, random, subprocess, tempfile, time
with concurrent.futures.ThreadPoolExecutor(3) as pool:
    print(list(pool.map(lambda n: hashlib.sha256(os.urandom(n)).hexdigest()[:4], range(9))))
with tempfile.NamedTemporaryFile("w") as file:
    json.dump({"time": time.time(), "set": list({"a", "b", "c"}), "x": random.random()}, file)
    file.flush()
    print(subprocess.check_output(["cat", file.name]))
"""
SQL = """pragma journal_mode = wal; create table t(x, y);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 2000)
insert into t select random(), datetime() from n; create index i on t(x); select max(x) from t"""
COMMANDS = [
    *("b2sum words", "base64 words", "basename /a/b", "cat -n words", "chmod -Rv 700 tree"),
    *("cksum words", "comm words words", "cp -av tree copy", "csplit words 50", "cut -c2- words"),
    *("date +%c%N", "dd if=words of=copy bs=100", "df .", "dirname /a/b", "du -a tree"),
    *("env A=b printenv A", "expand words", "expr 2 + 3", "factor 1234567890123", "fmt words"),
    *("fold -w2 words", "head words", "id", "install -D words a/b", "join words words"),
    *(
        "ln -s words link",
        "ls -lR --color=always .",
        "md5sum words",
        "mkdir -p a/b/c",
        "mkfifo pipe",
    ),
    *("mktemp -p .", "mv words other", "nice -n 3 true", "nl words", "nproc", "od -c words"),
    *("paste words words", "pr words", "readlink -f tree/..", "realpath tree", "rm -rv tree"),
    *("seq 3000", "sha256sum words", "shred -u words", "shuf words", "sleep 0.01"),
    *("sort -S 1k -T . words", "split -l 90 words", "stat words", "sync words", "tac words"),
    *("tail -n 3 words", "tee copy", "timeout 5 sleep 0.01", "touch new", "tr a-z A-Z"),
    *("truncate -s 5 words", "uname -a", "uniq -c words", "wc words"),
    "grep -c word words",
    f"sqlite3 database {shlex.quote(SQL)}",
    f"python3 -I -c {shlex.quote(PYTHON)}",
    "curl -sS -o page --noproxy localhost http://localhost:$PORT/",
]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def port(shared_lab):
    handler = partial(QuietHandler, directory=shared_lab.workspace())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def original_and_candidates(lab, name):
    try:
        original = debian_program(name).resolve()
    except FileNotFoundError:
        pytest.skip(f"needs {name}")
    return original, (original, lab.harden(original))


def run_engine(lab, live, second, words, directory):
    """Runs asc-tandem directly, since starting the asc command would take most of the time."""
    with open(directory.with_suffix(".report"), "w+") as report:
        options = ["-o", str(report.fileno()), "-s", lab.store.path, "-p", "5000", "-w", "60000"]
        command = [tandem_path(), *options, "-l", live, "-f", second, "--", *words]
        settings = {"cwd": directory, "pass_fds": [report.fileno()], "env": {"LC_ALL": "C.UTF-8"}}
        result = lab.run(*command, input="some input\n", **settings)
        report.seek(0)
        return result, json.load(report)


@pytest.mark.quick_cases("mktemp")
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_a_command(lab, port, command):
    words = shlex.split(command.replace("$PORT", str(port)))
    original, candidates = original_and_candidates(lab, words[0])
    words[0] = str(original) if words[0] == "python3" else words[0]
    for second in candidates * RUNS:
        directory = lab.workspace()
        (directory / "tree/branch").mkdir(parents=True)
        for path in ("words", "tree/branch/leaf"):
            (directory / path).write_text("".join(f"word {n:03}\n" for n in range(200)))
        result, report = run_engine(lab, original, second, words, directory)
        assert (result.status, report.get("status")) == (0, 0), (result, str(report)[:2000])
        assert report["agreed"] > 5
        shutil.rmtree(directory)


@pytest.mark.slow
def test_lighttpd(lab):
    original, candidates = original_and_candidates(lab, "lighttpd")
    pages = {"small": os.urandom(4096), "large": os.urandom(3 << 20)}
    for name, content in pages.items():
        (lab / name).write_bytes(content)
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for second in candidates * RUNS:
        port = free_port()
        command = [ASC, "tandem", "--report", "report", original, second, "--"]
        options = lab.options(stderr=subprocess.PIPE)
        with serving(
            [*command, *lighttpd_arguments(lab.directory, port)], port, **options
        ) as server:
            for name in ["large", *["small"] * 20]:
                with client.open(f"http://127.0.0.1:{port}/{name}") as response:
                    assert response.read() == pages[name]
            server.terminate()
            errors = server.communicate()[1]
        report = json.loads(Path(lab / "report").read_text())
        assert (server.returncode, report["calls"] > 200) == (0, True), errors
