"""One guest's life, from its boot to its verdict."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

from tests.system.guest.errors import GuestError
from tests.system.guest.initramfs import BUSYBOX, SYSTEM_PATH, initramfs
from tests.system.guest.kernels import Kernel, debian_kernel
from tests.system.guest.process import check_guest, running
from tests.system.guest.qemu import qemu_command
from tests.system.guest.sandboxes import VIRTIOFSD, file_server_command, worker_command

DEFAULT_KERNEL = "6.1"
DEFAULT_TIMEOUT = 3600


def run_in_guest(command, kernel=DEFAULT_KERNEL, timeout=DEFAULT_TIMEOUT, stdout=None, stderr=None):
    """Returns the command's status. Its output goes to two binary streams, by default ours."""
    for program in ("qemu-system-x86_64", "bwrap", "mke2fs", VIRTIOFSD, BUSYBOX):
        if not (shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)):
            raise GuestError(f"{program} is missing; run `packaging/install-debian-packages test`")
    if not isinstance(kernel, Kernel):
        kernel = debian_kernel(kernel)
    streams = {"stdout": stdout or sys.stdout.buffer, "stderr": stderr or sys.stderr.buffer}
    with tempfile.TemporaryDirectory(prefix="asc-guest-") as name:
        directory = Path(name)
        _prepare(directory, kernel, command)
        with _booted(directory, kernel) as qemu:
            has_ended = _relay_output(directory, streams, qemu, timeout)
        return _verdict(directory, None if has_ended else f"was still running after {timeout:g} s")


def _prepare(directory, kernel, command):
    (directory / "initramfs").write_bytes(initramfs(kernel, command))
    for name in ("console", "stdout", "stderr", "status"):
        (directory / name).touch()
    subprocess.run(
        ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "scratch", "8G"],
        cwd=directory,
        env={"PATH": SYSTEM_PATH},
        stdout=subprocess.DEVNULL,
        check=True,
    )


@contextmanager
def _booted(directory, kernel):
    with ExitStack() as stack:
        with socket.socket(socket.AF_UNIX) as listener:
            # The full path might be too long for a socket.
            with chdir(directory):
                listener.bind("files.sock")
            listener.listen()
            stack.enter_context(running(file_server_command(listener), directory, listener))
        host_end, guest_end = socket.socketpair()
        with host_end, guest_end:
            stack.enter_context(running(worker_command(host_end), directory, host_end))
            qemu = stack.enter_context(
                running(qemu_command(kernel, guest_end), directory, guest_end)
            )
        yield qemu


def _relay_output(directory, streams, qemu, timeout):
    """Returns whether the guest ended in time."""
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        sources = {name: stack.enter_context((directory / name).open("rb")) for name in streams}
        while True:
            has_ended = qemu.poll() is not None
            for name, stream in streams.items():
                stream.write(sources[name].read())
                stream.flush()
            if has_ended or time.monotonic() > deadline:
                return has_ended
            time.sleep(0.05)


def _verdict(directory, failure):
    status = (directory / "status").read_text().strip()
    check_guest(directory, failure or (None if status.isdigit() else "ended without a status"))
    return int(status)
