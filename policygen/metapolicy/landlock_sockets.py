"""Says which address rules Landlock can express: ports on any host, and directories of sockets."""

import os
from collections.abc import Iterator

from policygen.metapolicy.addresses import LAST_PORT, Network
from policygen.metapolicy.entries import Entry
from policygen.metapolicy.landlock import landlock_path
from policygen.metapolicy.language import MetaPolicy
from policygen.metapolicy.patterns import ANY_NAMES, escape, is_subtree, split_literal
from policygen.syscalls.operations import Family

# Landlock has no ranges, so each port costs every start one system call.
MAX_PORTS = 4096
# A rule for one socket lapses when its server makes the socket again. init holds these until the
# host shuts down.
_LASTING_SOCKETS = ("/run/systemd/notify", "/run/systemd/journal/")


def directory_around(pattern: str) -> str:
    """Returns the narrowest subtree that holds all sockets which match the pattern."""
    names, rest = split_literal(pattern)
    return "/".join(["", *map(escape, filter(None, names if rest else names[:-1])), ANY_NAMES])


def _ports_entry(network: Network) -> str:
    first, last = network.first_port, network.last_port
    if last - first >= MAX_PORTS:
        return "*:*"
    return f"*:{first}" if first == last else f"*:{first}-{last}"


def takes_address(target: str | Network, family: Family) -> bool:
    """Whether Landlock can allow just this target, for `family`, which is CONNECT or BIND."""
    if isinstance(target, Network):
        span = target.last_port - target.first_port
        return target.hosts.prefixlen == 0 and (span < MAX_PORTS or span == LAST_PORT)
    path = landlock_path(target) if target.startswith("/") else None
    if not path or is_subtree(target):
        return bool(path)
    return family == Family.CONNECT and os.path.realpath(path).startswith(_LASTING_SOCKETS)


def wider_address(target: str | Network, family: Family) -> str | None:
    """Spells the narrowest address that covers the target and that Landlock takes.

    There is none for an abstract socket or another address family.
    """
    if isinstance(target, Network):
        return _ports_entry(target)
    if not target.startswith("/"):
        return None
    return target if takes_address(target, family) else directory_around(target)


def _entry_obstacle(entry: Entry, family: Family) -> str | None:
    if entry.caller:
        return "Landlock knows no `caller`"
    beyond = [target for target in entry.targets if not takes_address(target, family)]
    if not beyond:
        return None
    wider = wider_address(beyond[0], family)
    cause = f"Landlock can't express {entry.written}"
    return f'{cause}, though it could take the wider "{wider}"' if wider else cause


def socket_obstacles(meta: MetaPolicy, family: Family) -> Iterator[str]:
    """Yields why Landlock can't take the rules for CONNECT or BIND, each with its line."""
    if meta.kills_denied:
        yield f"{meta.restricted[family]}: Landlock knows no `on_violation: kill`"
    for requirement in meta.requirements:
        if requirement.families & family and requirement.binds_caller:
            yield f"{requirement.line}: Landlock knows no `caller`"
    for entry in meta.entries:
        if entry.families & family and (obstacle := _entry_obstacle(entry, family)):
            yield f"{entry.line}: {obstacle}"


def socket_differences(families: Family) -> Iterator[str]:
    """Yields what Landlock allows beyond the same entries under `paths: exact`."""
    if Family.CONNECT in families:
        yield "it may reach port 53 of any host, and not only of the name servers"
        yield "it may connect to any unix socket that it or a descendant has made"
    if Family.BIND in families:
        yield "it may bind any abstract name, and a UDP socket to a port that the kernel chooses"
