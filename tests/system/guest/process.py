"""The host's processes for a guest, and what they leave in the run's directory."""

import re
import subprocess
from contextlib import contextmanager

from tests.system.guest.errors import GuestError

_KERNEL_TROUBLE = re.compile(
    r"^\[[ \d.]+\] (?:watchdog: )?"
    r"((?:WARNING:|BUG:|kernel BUG|Oops|general protection fault|Kernel panic).*)",
    re.M,
)
_CONSOLE_LINES = 80


@contextmanager
def running(command, directory, channel):
    with (directory / "host-log").open("ab") as log:
        files = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        process = subprocess.Popen(command, cwd=directory, pass_fds=[channel.fileno()], **files)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def check_guest(directory, failure=None):
    """Fails if the guest's kernel has logged a fault, or if `failure` describes another."""
    console = (directory / "console").read_text(errors="replace")
    if trouble := _KERNEL_TROUBLE.search(console):
        failure = f"logged `{trouble[1]}`"
    if failure:
        lines = console.splitlines()[-_CONSOLE_LINES:]
        lines += (directory / "host-log").read_text(errors="replace").splitlines()
        raise GuestError("\n".join([f"the guest {failure}; its console ends with:", *lines]))
