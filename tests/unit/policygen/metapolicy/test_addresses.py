"""Each written form of a socket address stands for the right networks and ports."""

from ipaddress import IPv6Network
from pathlib import Path

import pytest

from policygen.metapolicy.addresses import Network, read_address
from policygen.metapolicy.document import Line

LINE = Line(Path("meta.yaml"), 1, "")


@pytest.mark.parametrize(
    ("text", "hosts", "ports"),
    [
        ("10.0.0.0/8:443", ["::ffff:10.0.0.0/104"], (443, 443)),
        ("[fd00::]/8:80", ["fd00::/8"], (80, 80)),
        ("*:8000-8099", ["::/0"], (8000, 8099)),
        ("localhost", ["::ffff:127.0.0.1", "::1"], (0, 65535)),
    ],
)
def test_networks(text, hosts, ports):
    assert read_address(text, LINE, []) == tuple(Network(IPv6Network(h), *ports) for h in hosts)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [("unix:/run/a.sock", "/run/a.sock"), ("@a*", "@a*"), ("family:016", "family:16")],
)
def test_names(text, pattern):
    assert read_address(text, LINE, []) == pattern
