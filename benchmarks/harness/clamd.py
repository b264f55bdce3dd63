"""Runs a private clamd with given signatures."""

import socket
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness.debian import debian_program


def _answers(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(str(path)) == 0 and bool(
            client.send(b"zPING\0") and client.recv(8)
        )


@contextmanager
def clamd(
    directory: Path, signatures: Mapping[str, bytes], settings: str = ""
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs clamd on `directory`/socket. Its cache is off, so it scans everything it is sent."""
    directory.mkdir(exist_ok=True)
    lines = (f"{name}:0:*:{content.hex()}\n" for name, content in signatures.items())
    (directory / "own.ndb").write_text("".join(lines))
    (configuration := directory / "clamd.conf").write_text(
        f"LocalSocket {directory}/socket\n"
        f"DatabaseDirectory {directory}\nTemporaryDirectory {directory}\n"
        f"Foreground yes\nDisableCache yes\n{settings}\n"
    )
    command: list[str | Path] = [debian_program("clamd"), "-c", configuration]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            while not _answers(directory / "socket"):
                if server.poll() is not None:
                    raise subprocess.CalledProcessError(server.returncode, command)
                time.sleep(0.01)
            yield server
        finally:
            server.kill()
