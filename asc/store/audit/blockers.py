"""Translates the rights that Landlock has withheld, its *blockers*, into the terms of rules."""

from typing import NamedTuple

from policygen.syscalls.operations import NO_ACCESS, NO_FAMILY, Access, Family

SIGNAL = "scope.signal"
ABSTRACT_SOCKET = "scope.abstract_unix_socket"


class Need(NamedTuple):
    """What an `allow` entry must grant. With SUBTREE, Landlock has named only a directory."""

    family: Family
    access: Access


_IN_DIRECTORY = Need(Family.OPEN, Access.WRITE | Access.SUBTREE)
_CHANGES = ("make_char", "make_dir", "make_reg", "make_fifo", "make_block", "make_sym", "refer")
_NEEDS = {
    "fs.execute": Need(Family.EXEC, Access.EXECUTE),
    "fs.read_file": Need(Family.OPEN, Access.READ),
    "fs.read_dir": Need(Family.OPEN, Access.READ | Access.SUBTREE),
    "fs.write_file": Need(Family.OPEN, Access.WRITE),
    "fs.truncate": Need(Family.OPEN, Access.WRITE),
    **{f"fs.{right}": _IN_DIRECTORY for right in (*_CHANGES, "remove_dir", "remove_file")},
    "fs.make_sock": Need(Family.BIND, Access.REACH | Access.SUBTREE),
    "fs.resolve_unix": Need(Family.CONNECT, Access.REACH),
    "net.bind_tcp": Need(Family.BIND, Access.REACH),
    "net.bind_udp": Need(Family.BIND, Access.REACH),
    "net.connect_tcp": Need(Family.CONNECT, Access.REACH),
    "net.connect_send_udp": Need(Family.CONNECT, Access.REACH),
    ABSTRACT_SOCKET: Need(Family.CONNECT, Access.REACH),
}


def need_of(blockers: str) -> Need:
    """Takes a list such as `fs.write_file,fs.read_file`. No family means that no entry helps."""
    needs = [_NEEDS[blocker] for blocker in blockers.split(",") if blocker in _NEEDS]
    if not needs:
        return Need(NO_FAMILY, NO_ACCESS)
    # An exec reads the file too, and the entry that allows the exec covers that.
    family = max(need.family for need in needs)
    return Need(family, Access(sum({bit for n in needs if n.family == family for bit in n.access})))
