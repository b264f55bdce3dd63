"""Address rules limit where a program may connect, send and bind."""

import socket
import struct
from pathlib import Path

import pytest

from tests.support.syscall_driver import Message, inet, unix


def address_of(server):
    name = server.getsockname()
    return inet(*name) if server.family == socket.AF_INET else unix(name)


@pytest.fixture(scope="module")
def ruled(shared_harness, servers):
    return shared_harness.harden(f"""
    allow:
      - {{call: connect, address: "127.0.0.1:{servers["tcp"].getsockname()[1]}"}}
      - {{call: connect, address: ["127.0.1.0/28:1024-65535", "$LAB/run/ok/*.sock"]}}
      - {{call: connect, address: "@{shared_harness.lab.directory.name}-o*"}}
      - {{call: bind, address: ["127.0.0.1:0", "$LAB/run/ok/*"]}}
    """)


@pytest.mark.parametrize(
    ("allowed", "other"),
    [
        ("tcp", "other port"),
        ("network", "other network"),
        ("unix", "other unix"),
        ("abstract", "other abstract"),
    ],
)
def test_connect(ruled, servers, allowed, other):
    with ruled.run(hardened=False) as driver:
        assert driver.reaches(address_of(servers[other])) == 0
    with ruled.run() as driver:
        assert driver.reaches(address_of(servers[allowed])) == 0
        assert driver.reaches(address_of(servers[other])) == "EACCES"


def test_a_unix_path_is_resolved(ruled):
    for path in ("run/ok/link.sock", "run/ok/../b.sock"):
        with ruled.run(hardened=False) as original, ruled.run() as hardened:
            assert (original.reaches(unix(path)), hardened.reaches(unix(path))) == (0, "EACCES")
    with ruled.run() as driver:
        assert driver.reaches(unix("run/../run/ok/a.sock")) == 0
        assert driver.reaches(unix("run/none.sock")) == "ENOENT"


def test_ipv4_inside_ipv6_is_the_same_address(ruled, servers):
    if not Path("/proc/net/if_inet6").exists():
        pytest.skip("needs IPv6")
    ports = [servers[name].getsockname()[1] for name in ("tcp", "other port")]
    with ruled.run(hardened=False) as original, ruled.run() as hardened:
        assert [original.reaches(inet("::ffff:127.0.0.1", p)) for p in ports] == [0, 0]
        assert [hardened.reaches(inet("::ffff:127.0.0.1", p)) for p in ports] == [0, "EACCES"]


SENDERS = {
    "sendto": lambda a, fd, to: a.sendto(fd, "data", 4, 0, to, len(to)),
    "no family": lambda a, fd, to: a.sendto(fd, "data", 4, 0, b"\0\0" + to[2:], len(to)),
    "sendmsg": lambda a, fd, to: a.sendmsg(fd, Message(to), 0),
    "sendmmsg": lambda a, fd, to: a.sendmmsg(fd, Message(to), 1, 0),
}


@pytest.mark.parametrize("way", SENDERS)
def test_sending_to_an_address_counts_as_connecting(ruled, servers, way):
    def send(hardened, name):
        with ruled.run(hardened) as driver:
            fd = driver.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
            return SENDERS[way](driver, fd, address_of(servers[name]))

    sent = send(False, "other udp")
    assert (send(True, "udp"), send(True, "other udp")) == (sent, "EACCES")
    assert servers["udp"].recv(9) == servers["other udp"].recv(9) == b"data"


def test_a_connected_socket_sends_freely(ruled, servers):
    with ruled.run() as driver:
        fd, to = driver.socket(socket.AF_INET, socket.SOCK_DGRAM, 0), address_of(servers["udp"])
        assert driver.connect(fd, to, len(to)) == 0
        assert driver.sendto(fd, "data", 4, 0, 0, 0) == driver.sendmsg(fd, Message(), 0) == 4
        assert driver.connect(fd, bytes(16), 16) == 0
    assert servers["udp"].recv(9) == servers["udp"].recv(9) == b"data"


def test_fast_open_is_no_way_round(ruled, servers):
    to = address_of(servers["other port"])
    for hardened, result in ((False, 4), (True, "EACCES")):
        with ruled.run(hardened) as driver:
            fd = driver.socket(socket.AF_INET, socket.SOCK_STREAM, 0)
            assert driver.sendto(fd, "data", 4, socket.MSG_FASTOPEN, to, len(to)) == result


def test_bind(ruled):
    refused = [inet("127.0.0.2", 0), unix("run/new")]
    with ruled.run() as driver:
        assert driver.reaches(inet("127.0.0.1", 0), "bind") == 0
        assert [driver.reaches(unix("run/ok/new"), "bind") for _ in range(2)] == [0, "EADDRINUSE"]
        assert [driver.reaches(address, "bind") for address in refused] == ["EACCES"] * 2
        netlink = struct.pack("HHII", socket.AF_NETLINK, 0, 0, 0)
        assert driver.reaches(netlink, "bind", socket.SOCK_RAW) == 0
    with ruled.run(hardened=False) as driver:
        assert [driver.reaches(address, "bind") for address in refused] == [0, 0]
