"""An `ascd` for one store."""

import json
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from signal import SIGTERM

from tests.support.paths import CHECKOUT
from tests.system.guest import IN_GUEST
from tests.system.kernel.clients import connect, request

ASCD = CHECKOUT / "rewriter/bin/ascd"
PATIENCE = 300
_MAX_STATUS_SIZE = 1 << 17


class DaemonError(Exception):
    pass


class Daemon:
    """`store` is a `Store`, or its path. `process` is None before a start and after a stop."""

    def __init__(self, store, *options, program=ASCD):
        self.program = program
        self.store_path = Path(getattr(store, "path", store))
        self.options = options
        self.process = None
        self._log = None

    @property
    def pid(self):
        return self.process.pid

    def start(self):
        """Returns once it is ready."""
        assert IN_GUEST, "eBPF programs are attached only in a guest"
        assert not self.process, "it has been started already"
        descriptor, self._log = tempfile.mkstemp(prefix="ascd-", suffix=".log")
        with open(descriptor, "wb") as log:
            command = [self.program, "--store", self.store_path, *self.options]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self._wait_until_ready()
        except BaseException:
            self.process.kill()
            self.stop()
            raise
        return self

    def stop(self, signal=SIGTERM):
        """Returns its exit status, or None if it was not started."""
        if not self.process:
            return None
        process, self.process = self.process, None
        process.send_signal(signal)
        try:
            return process.wait(PATIENCE)
        finally:
            process.kill()
            process.wait()

    def status(self):
        """Returns what `ascd --status` prints. Pending events are in the log afterwards.

        Each test asks several times, and a new process is slow under emulation.
        """
        client, ticket = connect(self)
        with client:
            client.send(request(ticket, preamble=0))
            answer = client.recv(_MAX_STATUS_SIZE)
            # Some tests count ascd's descriptors next, so this waits until ascd has hung up.
            if not answer or client.recv(1):
                raise self._error("gave no status")
        return json.loads(answer)

    def output(self):
        """What it has printed since its latest start."""
        return Path(self._log).read_text(errors="backslashreplace") if self._log else ""

    def _wait_until_ready(self):
        deadline = time.monotonic() + PATIENCE
        while not self._is_listening():
            if self.process.poll() is not None:
                raise self._error(f"exited with status {self.process.returncode}")
            if time.monotonic() > deadline:
                raise self._error(f"was not ready after {PATIENCE} s")
            time.sleep(0.1)

    def _is_listening(self):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
            return probe.connect_ex(str(self.store_path / "ascd.sock")) == 0

    def _error(self, what):
        return DaemonError(f"ascd {what}\n{self.output()}")
