"""Commands that run a program under a system call filter like systemd's or Docker's."""

import re

from tests.support.paths import ASC, CHECKOUT
from tests.support.requirements import need

# What Docker's default profile refuses of a service's calls, unless the container has capabilities.
_NOT_IN_DOCKER = {
    *("add_key", "keyctl", "request_key", "kcmp", "pidfd_getfd", "process_madvise", "userfaultfd"),
    *("get_mempolicy", "mbind", "migrate_pages", "move_pages", "set_mempolicy", "setns", "unshare"),
}


def _expanded(lab, names):
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listed = lab.check(need("systemd-analyze"), "syscall-filter", group)
        calls |= _expanded(lab, re.findall(r"^ +([@\w-]+)$", listed, re.MULTILINE))
    return calls


def _service_calls(lab):
    """With all that `asc doctor --systemd` tells a unit to add."""
    added = re.findall(r"SystemCallFilter=(.*)", lab.check(ASC, "doctor", "--systemd"))
    return _expanded(lab, " ".join(["@system-service", *added]).split())


def _under(lab, action, calls):
    launcher = lab.compile(CHECKOUT / "tests/programs/filtered.c", "-lseccomp", name="filtered")
    return launcher, action, " ".join(calls)


def under_systemd(lab):
    return _under(lab, "kill", _service_calls(lab))


def under_docker(lab, may_ptrace=False):
    """`may_ptrace` is for a container with CAP_SYS_PTRACE."""
    refused = _NOT_IN_DOCKER - {"kcmp", "pidfd_getfd"} if may_ptrace else _NOT_IN_DOCKER
    return _under(lab, "refuse", _service_calls(lab) - refused)
