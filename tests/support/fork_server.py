"""Runs `asc` commands in forks of a process that has imported their modules already.

A new `asc install` spends about two seconds on imports, which is several times what the work of a
typical test costs. The server only ever imports, so no command sees the state of another. `Lab`
uses it only for commands that a fork can run just as a new process would.

All forks share the server's hash seed and umask, and skip the interpreter's shutdown. A test that
depends on the seed sets PYTHONHASHSEED, which gets it a new process.
"""

import atexit
import gc
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_CLIENT = Path(__file__).with_name("fork_client.py")
_MAX_REQUEST_SIZE = 1 << 20
# A fork can change these variables, because nothing reads them before the command begins.
_READ_LATE = ("ASC_HOME", "XDG_STATE_HOME")
# These commands pass on /proc/self/environ, which in a fork is still the server's.
_PASS_ON_ENVIRONMENT = ("tandem", "record", "replay")


class ForkServer:
    """The server starts with the first command, and ends when `stop` closes its standard input."""

    def __init__(self, environment):
        self._environment = environment
        self._process = None

    def can_run(self, arguments, environment):
        changed = {name for name, _ in self._environment.items() ^ environment.items()}
        may_change = _READ_LATE if set(arguments).isdisjoint(_PASS_ON_ENVIRONMENT) else ()
        return all(name in may_change or name.startswith("PYTEST_") for name in changed)

    def command(self, arguments):
        """Returns a command line that has the same effect as `asc` with these arguments."""
        if not self._process:
            self._start()
        return [sys.executable, "-IS", _CLIENT, self._address, *arguments]

    def stop(self):
        if self._process:
            self._process.communicate()
            self._directory.cleanup()

    def _start(self):
        self._directory = tempfile.TemporaryDirectory(prefix="asc-fork-server-")
        self._address = f"{self._directory.name}/socket"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(self._address)
            listener.listen()
            # Python sets up sys.stdin and sys.stdout for pipes, which is what the commands get.
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                env=self._environment,
            )


def _import_everything():
    """This includes the modules that a command imports only once it needs them."""
    for package in ("asc", "policygen", "rewriter"):
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith(".__main__"):
                import_module(module.name)
    # A collection in a fork would touch, and thus copy, each page of these objects.
    gc.freeze()
    # LIEF would report frozen objects as leaks.
    atexit.register(gc.unfreeze)


def _accept_requests(listener):
    """Forks for each request. Only the fork returns, with the client's streams and the request."""
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        client, _ = listener.accept()
        with client:
            message, streams, _, _ = socket.recv_fds(client, _MAX_REQUEST_SIZE, 3)
            if not message:
                continue
            request = json.loads(message)
            if (pid := os.fork()) == 0:
                return streams, request
            for stream in streams:
                os.close(stream)
            _report_status(pid, client)
    sys.exit()


def _report_status(pid, client):
    """A client that ends first has run out of time, and its command is killed."""
    pidfd = os.pidfd_open(pid)
    is_awaited = client not in select.select([pidfd, client], [], [])[0]
    os.close(pidfd)
    if not is_awaited:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if is_awaited:
        client.send(str(status).encode())


def main():
    from asc.commands.main import command

    _import_everything()
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        streams, request = _accept_requests(listener)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request["directory"])
    os.environ.clear()
    os.environ.update(request["environment"])
    sys.argv = ["asc", *request["arguments"]]
    try:
        command(prog_name="asc")
    except SystemExit as end:
        if not isinstance(end.code, int):
            raise
        # Taking the modules apart would cost more than most commands do.
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code)


if __name__ == "__main__":
    main()
