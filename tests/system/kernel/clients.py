"""Talks to ascd as the runtime does, or as it never would."""

import socket
import struct

from tests.support.processes import eventually

ONE_FILE = 'deny: [exec]\nallow: [{call: open, path: "$LAB/ok/**"}]'
# Prints a digit for each path, and then for each line of its input: 1 if it can be opened.
READER = """
static void try(const char *path) { dprintf(1, "%d", open(path, O_RDONLY) >= 0); }
int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) try(arguments[i]);
    for (char line[999]; scanf("%998s", line) == 1;) try(line);
}
"""


def connect(daemon):
    """Returns the connection and its ticket, which is empty if ascd has hung up."""
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.connect(str(daemon.store_path / "ascd.sock"))
    return client, client.recv(8)


def request(ticket, preamble=0x1000, version=1, pid=0):
    return struct.pack("<Ii3Q", version, pid, preamble, 0, 0) + ticket + struct.pack("<q", -1)


def refusal(client):
    reply = client.recv(1 << 16)
    assert reply[:8] == bytes(8), "not refused"
    return reply[8:].partition(b"\0")[0].decode()


def ask(reader, path):
    reader.stdin.write(f"{path}\n")
    reader.stdin.flush()
    return reader.stdout.read(1)


def wait_until_idle(daemon):
    """The kernel frees a task a little after it has been reaped."""
    figures = ("processes", "threads", "tickets", "policies")
    eventually(lambda: not any(map(daemon.status().get, figures)))
