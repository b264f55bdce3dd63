import socket

import pytest

from tests.support.lab import Lab
from tests.support.paths import CHECKOUT
from tests.support.syscall_driver import Harness


@pytest.fixture(scope="session")
def driver():
    return Lab().compile(CHECKOUT / "tests/programs/syscall_driver.c", name="driver")


@pytest.fixture
def harness(lab, driver):
    return Harness(lab, driver)


@pytest.fixture(scope="module")
def shared_harness(shared_lab, driver):
    return Harness(shared_lab, driver)


@pytest.fixture(scope="module")
def servers(shared_lab):
    """Listens on two addresses of each kind, of which the rules allow the first."""
    lab, found = shared_lab, {}
    lab.write("run/ok/keep", "")
    for name, family, kind, address in (
        ("tcp", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        ("other port", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        ("network", socket.AF_INET, socket.SOCK_STREAM, ("127.0.1.15", 0)),
        ("other network", socket.AF_INET, socket.SOCK_STREAM, ("127.0.1.16", 0)),
        ("udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.1.1", 0)),
        ("other udp", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        ("unix", socket.AF_UNIX, socket.SOCK_STREAM, str(lab / "run/ok/a.sock")),
        ("other unix", socket.AF_UNIX, socket.SOCK_STREAM, str(lab / "run/b.sock")),
        ("abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{lab.directory.name}-ok"),
        ("other abstract", socket.AF_UNIX, socket.SOCK_STREAM, f"\0{lab.directory.name}-no"),
    ):
        found[name] = server = socket.socket(family, kind)
        server.bind(address)
        server.settimeout(10)
        if kind == socket.SOCK_STREAM:
            server.listen(100)
    (lab / "run/ok/link.sock").symlink_to("../b.sock")
    yield found
    for server in found.values():
        server.close()
