"""Parses the socket addresses in a meta-policy."""

import contextlib
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from policygen.errors import AscError
from policygen.metapolicy.document import Line
from policygen.metapolicy.patterns import check_pattern

LAST_PORT = 65535
_DNS_PORT = 53
_RESOLVER_CONFIGURATION = Path("/etc/resolv.conf")
_FAMILIES_WITH_FORMS = (socket.AF_UNSPEC, socket.AF_UNIX, socket.AF_INET, socket.AF_INET6)
_FORMS = "write HOST:PORT, 10.0.0.0/8:443, [::1]:80, *:8000-8099, /a/unix.socket or @abstract"


@dataclass(frozen=True)
class Network:
    hosts: IPv6Network  # An IPv4 network is mapped into ::ffff:0:0/96.
    first_port: int
    last_port: int


class UnknownHostError(AscError):
    """A host name has no address now, perhaps only because the network is not up yet."""


def _mapped(network: IPv4Network | IPv6Network) -> IPv6Network:
    if isinstance(network, IPv6Network):
        return network
    return IPv6Network((0xFFFF << 32 | int(network.network_address), 96 + network.prefixlen))


def _nameservers() -> Iterator[IPv6Network]:
    text = ""
    with contextlib.suppress(OSError):
        text = _RESOLVER_CONFIGURATION.read_text(errors="replace")
    for host in re.findall(r"^nameserver\s+([^\s%]+)", text, re.MULTILINE) or ["127.0.0.1"]:
        with contextlib.suppress(ValueError):
            yield _mapped(ip_network(host))


def _ports(text: str, line: Line) -> tuple[int, int]:
    if text == "*":
        return 0, LAST_PORT
    if match := re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text):
        first, last = int(match[1]), int(match[2] or match[1])
        if first <= last <= LAST_PORT:
            return first, last
    raise line.error(f"`{text}` is no port", f"write a number up to {LAST_PORT}, LOW-HIGH or `*`")


def _look_up(host: str, line: Line, warnings: list[str]) -> list[str]:
    if host.lower() == "localhost":
        return ["127.0.0.1", "::1"]
    if not re.fullmatch(r"([\w-]+\.)*[a-zA-Z][\w-]*\.?", host):
        raise line.error(f"`{host}` is no host and no network", _FORMS)
    try:
        found = sorted({str(info[4][0]) for info in socket.getaddrinfo(host, None)})
    except (OSError, UnicodeError) as error:
        refusal = line.error(f"{host} has no address now", "write its address or network")
        raise UnknownHostError(refusal.cause, refusal.remedy) from error
    warnings.append(f"{line}: {host} stands for the addresses that it has now: {', '.join(found)}")
    return found


def _hosts(host: str, line: Line, warnings: list[str]) -> list[IPv6Network]:
    if host == "*":
        return [IPv6Network("::/0")]
    try:
        wide = ip_network(host, strict=False)
    except ValueError:
        return [_mapped(ip_network(found)) for found in _look_up(host, line, warnings)]
    if ip_network(host.partition("/")[0]).network_address != wide.network_address:
        raise line.error(
            f"{host} has bits set beyond its prefix", f"write {wide}, or leave out the prefix"
        )
    return [_mapped(wide)]


def read_address(text: str, line: Line, warnings: list[str]) -> str | tuple[Network, ...]:
    """Returns the networks that an IP address stands for.

    For a unix socket or another address family, it returns a pattern for the name instead.
    """
    text = text.removeprefix("unix:")
    if text.startswith("@"):
        return text
    if match := re.fullmatch(r"family:([0-9]{1,5})", text):
        if int(match[1]) in _FAMILIES_WITH_FORMS:
            raise line.error("this rule can never match, since that family has a form,", _FORMS)
        return f"family:{int(match[1])}"
    if "://" in text:
        raise line.error("an address has no scheme", _FORMS)
    if text.startswith(("/", ".", "~")):
        return check_pattern(text, line)
    text = text.strip()
    if text.lower() == "nameservers":
        return tuple(Network(host, _DNS_PORT, _DNS_PORT) for host in _nameservers())

    if match := re.fullmatch(r"\[([^\]]+)\](/[0-9]+)?(?::(.*))?", text):
        host, port = match[1] + (match[2] or ""), match[3]
    elif text.count(":") > 1:
        raise line.error("an IPv6 address needs brackets", _FORMS)
    else:
        host, port = text.split(":") if ":" in text else (text, None)
    ports = _ports("*" if port is None else port, line)
    return tuple(Network(network, *ports) for network in _hosts(host, line, warnings))
