"""A virtual machine in which Debian's kernel boots Debian's systemd from a disk."""

import shlex
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.results import Result
from tests.system.guest.kernels import Kernel
from tests.system.guest.process import check_guest, running
from tests.system.guest.qemu import disk, machine_command
from tests.system.vm.agent import decode, encode

DISK = "disk"
# The root has no udev, so a login prompt would wait in vain for its device.
_BOOT_OPTIONS = "root=/dev/nvme0n1 rootwait rw systemd.getty_auto=no systemd.show_status=no"
# This only catches a hang, so it allows for a host that is several times overloaded.
_PATIENCE = 1800


@dataclass(frozen=True)
class GuestFile:
    """The part of `Path` with which the services' helpers read /proc."""

    machine: "Machine"
    path: str

    def read_text(self) -> str:
        result = self.machine.run(f"cat {shlex.quote(self.path)}")
        if result.status:
            raise FileNotFoundError(result.err)
        return result.out


class Machine:
    """It runs scripts as the services' `Container` does, so their helpers work on it too."""

    def __init__(self, directory: Path, kernel: Kernel) -> None:
        self._directory, self._kernel = directory, kernel
        self._emulator = ExitStack()

    def __truediv__(self, path: str) -> GuestFile:
        return GuestFile(self, path)

    def boot(self, kernel_options: str = "") -> None:
        """Returns when the enabled services have started or failed."""
        host_end, guest_end = socket.socketpair()
        with host_end, guest_end:
            port = [("-chardev", f"socket,id=agent,fd={guest_end.fileno()}")]
            # It has one processor, since a second costs the host more time than it saves.
            devices = [*disk(DISK), *port, ("-serial", "chardev:agent")]
            command = machine_command(self._kernel, f"{_BOOT_OPTIONS} {kernel_options}", devices)
            (self._directory / "console").write_text("")
            self._qemu = self._emulator.enter_context(running(command, self._directory, guest_end))
            host_end.settimeout(_PATIENCE)
            self._agent = self._emulator.enter_context(host_end.makefile("rwb"))
        assert self._receive() == "ready"
        self.check("until [ -S /run/systemd/private ]; do sleep 0.2; done")
        self.run("systemctl is-system-running --wait")

    def reboot(self, kernel_options: str = "") -> None:
        """QEMU exits when the guest resets, so the next boot may have other options."""
        self._send("systemctl reboot")
        self._qemu.wait(_PATIENCE)
        self.switch_off()
        self.boot(kernel_options)

    def switch_off(self) -> None:
        self._emulator.close()
        check_guest(self._directory)

    def run(self, script: str) -> Result:
        self._send(script)
        return Result(*self._receive())

    def check(self, script: str) -> str:
        result = self.run(script)
        assert result.status == 0, f"{script}\n{result.out}{result.err}"
        return result.out

    def _send(self, script: str) -> None:
        self._agent.write(encode(script))
        self._agent.flush()

    def _receive(self):
        line = b""
        with suppress(TimeoutError, ConnectionError):
            line = self._agent.readline()
        if not line:
            check_guest(self._directory, "doesn't answer")
        return decode(line)


@contextmanager
def booted(directory: Path, kernel: Kernel, kernel_options: str = "") -> Iterator[Machine]:
    """Boots the disk in `directory`."""
    machine = Machine(directory, kernel)
    try:
        machine.boot(kernel_options)
        yield machine
    finally:
        machine.switch_off()
