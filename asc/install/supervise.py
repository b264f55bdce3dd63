"""Runs a command until the last process that it starts has ended, daemons included."""

import contextlib
import ctypes
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def _children() -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                yield int(status.parent.name)


def run_until_all_exit(executable: Path, arguments: Sequence[str]) -> tuple[int, int]:
    """Returns the command's pid and exit status.

    The first SIGINT or SIGTERM sends SIGTERM to this process's children, and later ones send
    SIGKILL. An orphan that this process adopts afterwards gets the same signal.
    """
    interrupts = 0
    signalled: set[int] = set()

    def signal_new_children() -> None:
        for child in set(_children()) - signalled:
            signalled.add(child)
            os.kill(child, signal.SIGTERM if interrupts == 1 else signal.SIGKILL)

    def pass_on(_number: int, _frame: object) -> None:
        nonlocal interrupts
        interrupts += 1
        signalled.clear()
        signal_new_children()

    # As a subreaper, this process inherits the orphans. They include the tracer, which exits last.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    handlers = {
        number: signal.signal(number, pass_on) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        command = subprocess.Popen(arguments, executable=executable, close_fds=False)
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == command.pid:
                    command.returncode = os.waitstatus_to_exitcode(status)
                if interrupts:
                    signal_new_children()
        return command.pid, command.returncode
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
