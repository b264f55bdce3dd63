"""A worker process checks the full buffers of the access log."""

import os
import signal
import time
from pathlib import Path

import pytest

from tests.integration.protect.guarded import build, worker_of
from tests.support.processes import eventually, has_ended, processor_time, status_field
from tests.support.results import KILLED

# For each line of input, this program stores and loads `rounds` times without a sensitive call.
# It corrupts the variable in round `bad`, and the next store overwrites the corruption.
SOURCE = r"""
    volatile long counter;
    MAIN {
        for (long rounds, bad; write(1, "ready\n", 6), scanf("%ld %ld", &rounds, &bad) == 2;)
            for (long i = 0; i < rounds; i++) {
                counter = i;
                if (i == bad) CORRUPT(counter, -1);
                counter;
            }
    }"""


@pytest.fixture(scope="module")
def pair(shared_lab):
    return build(shared_lab, SOURCE, "counter")


@pytest.fixture
def running(shared_lab, pair, root):
    with shared_lab.start(pair[1], bufsize=1) as process:
        assert process.stdout.readline() == "ready\n"
        worker = worker_of(process.pid)
        yield process, worker
        process.kill()
    eventually(lambda: has_ended(worker))


def request_rounds(process, rounds, bad=-1):
    process.stdin.write(f"{rounds} {bad}\n")


def test_the_original_is_corrupted_unnoticed(shared_lab, pair):
    assert shared_lab.check(pair[0], input="1000 500") == "ready\nready\n"


def test_the_worker_does_the_checking_and_has_no_privilege(running):
    process, worker = running
    before = processor_time(worker)
    request_rounds(process, 3_000_000)
    assert process.stdout.readline() == "ready\n"
    assert processor_time(worker) > before + 1_000_000
    rights = [status_field(worker, name) for name in ("CapPrm", "NoNewPrivs", "Seccomp")]
    assert rights == ["0" * 16, "1", "2"]


@pytest.mark.quick_cases("341", "4999999")
@pytest.mark.parametrize("bad", [0, 341, 342, 682, 2_345_678, 4_999_999])
def test_a_slow_worker_loses_nothing(running, bad):
    """One bad event among 15 million is found, though keeping them all would take 480 MB."""
    process, worker = running
    request_rounds(process, 5_000_000, bad)
    request_rounds(process, 0)
    process.stdin.close()
    peak = 0
    while True:
        os.kill(worker, signal.SIGSTOP)
        time.sleep(0.02)
        with open(f"/proc/{process.pid}/statm") as sizes:
            peak = max(peak, int(sizes.read().split()[1]) * 4096)
        has_gone = has_ended(process.pid)
        os.kill(worker, signal.SIGCONT)
        if has_gone:
            break
        time.sleep(0.001)
    assert (process.wait() in KILLED, process.stdout.read()) == (True, "")
    assert f"counter was {bad:#x}, " in process.stderr.read()
    assert peak < 8 << 20


def test_a_stopped_worker_stops_nothing(running):
    process, worker = running
    os.kill(worker, signal.SIGSTOP)
    try:
        request_rounds(process, 1_000_000)
        assert process.stdout.readline() == "ready\n"
    finally:
        os.kill(worker, signal.SIGCONT)


def test_the_worker_ignores_sigterm(running):
    process, worker = running
    os.kill(worker, signal.SIGTERM)
    request_rounds(process, 100_000)
    assert process.stdout.readline() == "ready\n"
    assert not has_ended(worker)


def test_the_program_dies_with_its_worker(running):
    process, worker = running
    os.kill(worker, signal.SIGKILL)
    eventually(lambda: has_ended(worker))
    request_rounds(process, 100_000)
    assert (process.wait() in KILLED, process.stdout.read()) == (True, "")
    assert "the worker that checks the program's access log has died" in process.stderr.read()


def test_the_worker_frees_the_logs_of_ended_children(lab, root):
    source = r"""
        volatile long counter;
        MAIN {
            for (int i = 0; i < 100; i++) {
                pid_t child = fork();
                if (child == 0) { while (counter < 5000) counter++; _exit(0); }
                CHECK(status_of(child) == 0);
            }
            SAY("ready");
            getchar();
        }"""
    with lab.start(build(lab, source, "counter")[1]) as process:
        assert process.stdout.readline() == "ready\n"
        (file,) = Path(f"/proc/{worker_of(process.pid)}/fd").iterdir()
        eventually(lambda: file.stat().st_blocks * 512 < 200_000)
        process.stdin.close()
    assert process.returncode == 0
