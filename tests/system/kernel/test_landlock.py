"""A rule that this kernel's Landlock can't express is still enforced, with ascd and without."""

import os
import socket

import pytest

from policygen.host import landlock_abi
from policygen.landlock_abi import Abi
from tests.integration.rules.test_addresses import SENDERS, address_of
from tests.integration.rules.test_landlock_sockets import CONNECTOR, port_of, rules_for
from tests.integration.rules.test_signals import (  # noqa: F401
    family,
    outsider,
    signaller,
    test_a_plain_child_is_bound_as_well,
    test_each_way_reaches_only_its_own,
    test_its_children_are_its_own,
)
from tests.support.processes import status_field
from tests.support.syscall_driver import Harness, inet, unix

pytestmark = pytest.mark.usefixtures("back_end")

FILES = """\
      - {call: open, path: "$LAB/rw/**", access: [read, write]}
      - {call: open, path: "$LAB/ro/**"}
    deny: [exec, chmod, chown, utimes, xattr]
"""


@pytest.fixture(params=["ascd", "tracer"])
def back_end(request, daemon):
    if request.param == "tracer":
        daemon.stop()
    return request.param


@pytest.fixture(scope="module")
def ruled(shared_lab, driver, servers):
    shared_lab.write("rw/file", ""), shared_lab.write("ro/file", "")
    return Harness(shared_lab, driver).harden(rules_for(servers).rstrip(" ") + FILES)


def attempts(a, servers):
    """Returns the results of some calls that the rules allow, and of some that they don't."""

    def send(name):
        fd = a.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
        return SENDERS["sendto"](a, fd, address_of(servers[name]))

    def connect(name):
        return a.reaches(address_of(servers[name]))

    allowed = [a.truncate("rw/file", 0), a.open("rw/file", os.O_WRONLY | os.O_TRUNC)]
    allowed += [connect("tcp"), send("udp"), connect("unix")]
    return allowed, {
        "truncate": a.truncate("ro/file", 0),
        "O_TRUNC": a.open("ro/file", os.O_RDONLY | os.O_TRUNC),
        "chmod": a.chmod("ro/file", 0o644),
        "TCP": connect("other port"),
        "TCP bind": a.reaches(inet("127.0.0.1", 0), "bind"),
        "UDP": send("other udp"),
        "unix path": connect("other unix"),
        "unix bind": a.reaches(unix(f"run/{a.process.pid}"), "bind"),
        "abstract": connect("abstract"),
    }


def test_files_and_sockets(ruled, servers, back_end):
    with ruled.run(hardened=False) as driver:
        allowed, others = attempts(driver, servers)
        assert all(isinstance(result, int) for result in (*allowed, *others.values()))
    with ruled.run() as driver:
        allowed, others = attempts(driver, servers)
        is_traced = status_field(driver.process.pid, "TracerPid") != "0"
    assert all(isinstance(result, int) for result in allowed)
    assert {name for name, error in others.items() if error not in ("EACCES", "EPERM")} == set()
    assert is_traced == (back_end == "tracer" and landlock_abi() < Abi.UDP)


@pytest.fixture(scope="module")
def connectors(shared_lab, servers):
    allowed = f'{{call: connect, address: "*:{port_of(servers["tcp"])}"}}'
    return shared_lab.pair(CONNECTOR, meta=f"paths: landlock\nallow: [{allowed}]", name="connector")


def test_a_program_with_only_tcp_sockets_needs_only_their_abi(shared_lab, connectors, servers):
    original, hardened = connectors
    ports = [str(port_of(servers[name])) for name in ("tcp", "other port")]
    shared_lab.check(original, ports[1])
    shared_lab.clear_log()
    results = [shared_lab.run(hardened, port) for port in ports]
    assert [result.status for result in results] == [0, 13]
    # Only Landlock refuses without a word.
    assert bool(results[1].err or shared_lab.events()) == (landlock_abi() < Abi.TCP)
