"""Landlock takes rules for ports and for directories of sockets, and nothing gets round it."""

import shutil
import socket
import struct
from pathlib import Path

import pytest

from benchmarks.harness.debian import debian_program
from benchmarks.harness.servers import free_port
from tests.integration.rules.test_addresses import SENDERS, address_of
from tests.support.processes import eventually, status_field
from tests.support.results import policy_of
from tests.support.syscall_driver import Message, SyscallDriver, inet, unix

TCP_ULP = 31
CONNECTOR = """
#include <arpa/inet.h>
int main(int count, char **a) {
    struct sockaddr_in to = {AF_INET, htons(atoi(a[1])), {htonl(INADDR_LOOPBACK)}};
    return connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to) ? errno : 0;
}"""


def port_of(server):
    return server.getsockname()[1]


def rules_for(servers):
    ports = ", ".join(f'"*:{port_of(servers[name])}"' for name in ("tcp", "udp"))
    return f"""
    paths: landlock
    allow:
      - {{call: connect, address: [{ports}, "$LAB/run/ok/**"]}}
      - {{call: bind, address: ["*:{port_of(servers["udp"])}", "$LAB/run/ok/**"]}}
    """


@pytest.fixture(scope="module")
def ruled(shared_harness, servers):
    return shared_harness.harden(rules_for(servers) + "deny: [exec]")


def both(ruled, action):
    """Returns the action's results in the original and in the hardened program."""
    with ruled.run(hardened=False) as original, ruled.run() as hardened:
        return action(original), action(hardened)


def test_it_needs_no_tracer_and_says_what_differs(ruled):
    with ruled.run() as driver:
        assert status_field(driver.getpid(), "TracerPid") == "0"
    policy = policy_of(ruled.hardened)
    assert policy["tracer"] == []
    assert any("port 53" in line and "abstract name" in line for line in policy["warnings"])


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("tcp", 0),
        ("other port", "EACCES"),
        ("unix", 0),
        ("other unix", "EACCES"),
        ("abstract", "EPERM"),
    ],
)
def test_connect(ruled, servers, name, result):
    assert both(ruled, lambda a: a.reaches(address_of(servers[name]))) == (0, result)


@pytest.mark.parametrize("path", ["run/ok/link.sock", "run/ok/../b.sock"])
def test_a_unix_path_is_resolved(ruled, path):
    assert both(ruled, lambda a: a.reaches(unix(path))) == (0, "EACCES")


def test_a_socket_that_is_made_after_the_start(ruled):
    with ruled.run() as driver, socket.socket(socket.AF_UNIX) as server:
        assert driver.reaches(unix("run/ok/late.sock")) == "ENOENT"
        server.bind(str(ruled.lab / "run/ok/late.sock"))
        server.listen()
        assert driver.reaches(unix("run/ok/late.sock")) == 0


def test_ipv4_inside_ipv6_is_the_same_address(ruled, servers):
    for name, result in (("tcp", 0), ("other port", "EACCES")):
        to = inet("::ffff:127.0.0.1", port_of(servers[name]))
        assert both(ruled, lambda a, to=to: a.reaches(to)) == (0, result)


@pytest.mark.parametrize("way", SENDERS)
def test_sending_to_an_address_counts_as_connecting(ruled, servers, way):
    def send(name):
        to = address_of(servers[name])
        return both(ruled, lambda a: SENDERS[way](a, a.socket(2, socket.SOCK_DGRAM, 0), to))

    (sent, allowed), (_, other) = send("udp"), send("other udp")
    assert (isinstance(sent, int), allowed, other) == (True, sent, "EACCES")
    assert servers["udp"].recv(9) == servers["other udp"].recv(9) == b"data"


def test_a_unix_datagram_needs_a_rule(ruled):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(str(ruled.lab / "run/log"))
        to = Message(unix("run/log"))
        results = both(ruled, lambda a: a.sendmsg(a.socket(1, socket.SOCK_DGRAM, 0), to, 0))
    assert results == (4, "EACCES")


def tcp(driver, protocol=0):
    return driver.socket(socket.AF_INET, socket.SOCK_STREAM, protocol)


# Each has the error with which a program falls back.
WAYS_ROUND = {
    "MPTCP": (lambda a, to: tcp(a, socket.IPPROTO_MPTCP), "EPROTONOSUPPORT"),
    "MPTCP with flags": (
        lambda a, to: a.socket(2, socket.SOCK_STREAM | socket.SOCK_CLOEXEC, socket.IPPROTO_MPTCP),
        "EPROTONOSUPPORT",
    ),
    "raw": (lambda a, to: a.socket(2, socket.SOCK_RAW, socket.IPPROTO_TCP), "EPROTONOSUPPORT"),
    "packet": (lambda a, to: a.socket(socket.AF_PACKET, socket.SOCK_RAW, 0), "EAFNOSUPPORT"),
    "fast open": (
        lambda a, to: a.sendto(tcp(a), "data", 4, socket.MSG_FASTOPEN, to, len(to)),
        "EOPNOTSUPP",
    ),
    "fast message": (
        lambda a, to: a.sendmsg(tcp(a), Message(to), socket.MSG_FASTOPEN),
        "EOPNOTSUPP",
    ),
    "fast batch": (
        lambda a, to: a.sendmmsg(tcp(a), Message(to), 1, socket.MSG_FASTOPEN),
        "EOPNOTSUPP",
    ),
}


@pytest.mark.parametrize("way", WAYS_ROUND)
def test_what_landlock_does_not_see_is_refused(ruled, servers, root, way):
    action, error = WAYS_ROUND[way]
    plain, hardened = both(ruled, lambda a: action(a, address_of(servers["other port"])))
    assert (isinstance(plain, int), hardened.replace("ENOTSUP", "EOPNOTSUPP")) == (True, error)


def test_no_upper_layer_protocol_is_even_looked_up(ruled):
    results = both(ruled, lambda a: a.setsockopt(tcp(a), socket.IPPROTO_TCP, TCP_ULP, "", 0))
    assert results == ("EINVAL", "ENOENT")


def test_bind(ruled, servers):
    assert both(ruled, lambda a: a.reaches(inet("127.0.0.1", 0), "bind")) == (0, "EACCES")
    taken = address_of(servers["other udp"])
    results = both(ruled, lambda a: a.reaches(taken, "bind", socket.SOCK_DGRAM))
    assert results == ("EADDRINUSE", "EACCES")
    with ruled.run() as driver:
        allowed = inet("127.0.0.2", port_of(servers["udp"]))
        assert driver.reaches(allowed, "bind", socket.SOCK_DGRAM) == 0
        assert [driver.reaches(unix(p), "bind") for p in ("run/ok/new", "run/new")] == [0, "EACCES"]
        netlink = struct.pack("HHII", socket.AF_NETLINK, 0, 0, 0)
        assert driver.reaches(netlink, "bind", socket.SOCK_RAW) == 0
        # Without rules for files, Landlock must not stop a move between directories.
        assert driver.rename("run/ok/keep", "run/kept") == 0
    with ruled.run(hardened=False) as driver:
        assert driver.reaches(unix("run/new"), "bind") == 0


def test_a_plain_child_is_bound_as_well(shared_lab, driver, servers):
    runner = "int main(int n, char **a) { execv(a[1], a + 1); }"
    answers = []
    for program in shared_lab.pair(runner, meta=rules_for(servers), name="runner"):
        with shared_lab.start(program, driver) as process:
            child = SyscallDriver(process)
            mptcp = tcp(child, socket.IPPROTO_MPTCP)
            answers.append((child.reaches(address_of(servers["other port"])), mptcp))
            process.kill()
    assert answers == [(0, 3), ("EACCES", "EPROTONOSUPPORT")]


@pytest.mark.quick_cases("range", "host")
@pytest.mark.parametrize(
    ("address", "wider", "reaches_other"),
    [
        pytest.param("*:{port}-{port}", None, False, id="range"),
        pytest.param("*:*", None, True, id="any"),
        pytest.param("127.0.0.1:{port}", "*:{port}", False, id="host"),
        pytest.param("*:1024-65535", "*:*", True, id="many"),
    ],
)
def test_what_it_cannot_express_stays_with_the_tracer(lab, servers, address, wider, reaches_other):
    port, other = port_of(servers["tcp"]), port_of(servers["other port"])
    meta = f'paths: landlock\nallow: [{{call: connect, address: "{address.format(port=port)}"}}]'
    original, hardened = lab.pair(CONNECTOR, meta=meta)
    assert bool(policy_of(hardened)["tracer"]) == bool(wider)
    assert not wider or f'the wider "{wider.format(port=port)}"' in lab.warnings
    lab.check(original, str(other))
    statuses = [lab.run(hardened, str(number)).status for number in (port, other)]
    assert statuses == [0, 0 if reaches_other else 13]


@pytest.mark.slow
def test_a_lookup_of_a_host_works(lab):
    source = """
    #include <netdb.h>
    int main(void) {
        struct addrinfo *found;
        return getaddrinfo(NULL, "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    }"""
    meta = "paths: landlock\nname_services: []\nallow: [{call: network, address: none}]"
    lab.same(*lab.pair(source, meta=meta))


SERVERS = {
    "nginx": (
        ("-e", "stderr", "-p", "$LAB/srv", "-c", "conf"),
        "daemon off; user root; pid pid; events {{}} http {{ access_log off; {temporary}"
        "server {{ listen 127.0.0.1:{port}; return 200 PONG; }} }}",
        b"GET / HTTP/1.0\r\n\r\n",
    ),
    "redis-server": (("$LAB/srv/conf",), "bind 127.0.0.1\nport {port}\nsave ''", b"PING\r\n"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SERVERS)
def test_a_server_keeps_to_its_port_without_a_tracer(lab, root, name):
    arguments, configuration, request = SERVERS[name]
    arguments = [word.replace("$LAB", str(lab.directory)) for word in arguments]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
    port = free_port()
    lab.write("srv/conf", configuration.format(port=port, temporary=temporary))
    # nginx would give each directory that it makes to its user.
    for kind in kinds:
        (lab / "srv" / kind).mkdir(0o700)
    original = Path(shutil.copy(debian_program(name), lab / name))
    meta = f"""
    paths: landlock
    site_checks: critical
    libraries: []
    deny: [chmod, chown, utimes, xattr]
    allow:
      - {{call: open, path: "$LAB/srv/**", access: [read, write]}}
      - {{call: open, path: ["/proc/**", "/etc/ssl/**"]}}
      - {{call: bind, address: "*:{port}"}}
      - {{call: connect, address: none}}
    """
    hardened = lab.harden(original, meta)

    def answer(port):
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)):
                return None
            client.sendall(request)
            return client.recv(4096)

    def serve(program, port):
        with lab.start(program, *arguments) as server:
            try:
                assert b"PONG" in eventually(lambda: answer(port))
                assert status_field(server.pid, "TracerPid") == "0"
            finally:
                server.terminate()

    serve(hardened, port)
    other = free_port()
    lab.write("srv/conf", configuration.format(port=other, temporary=temporary))
    serve(original, other)
    refused = lab.run(hardened, *arguments)
    assert (refused.status, "Permission denied" in refused.out + refused.err) == (1, True)
