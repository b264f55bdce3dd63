import signal
import subprocess
import sys

SUPERVISOR = """
import sys
from pathlib import Path
from asc.install.supervise import run_until_all_exit
print(run_until_all_exit(Path("/bin/sh"), ["sh", "-c", sys.argv[1]])[1])
"""


def supervise(script):
    command = [sys.executable, "-c", SUPERVISOR, script]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout


def test_it_waits_for_a_daemon_and_returns_the_status_of_the_command():
    assert supervise("(sleep 0.1; echo daemon) & exit 3") == "daemon\n3\n"


def test_an_interrupt_reaches_an_orphan_that_is_adopted_afterwards():
    assert supervise("sleep 100 & kill -INT $PPID; wait") == f"{-signal.SIGTERM}\n"
