"""Watching the processes that a test has started, through /proc."""

import time
from pathlib import Path
from typing import NamedTuple

from tests.system.guest import SLOWDOWN

NOBODY = 65534


class Mapping(NamedTuple):
    extent: range
    permissions: str
    inode: int
    name: str
    fields: dict[str, list[str]]  # the lines that smaps adds, such as VmFlags


def as_user(user):
    """Returns the options that make `subprocess` run a command as that user, if there is one."""
    return {"user": user, "group": user, "extra_groups": []} if user else {}


def eventually(condition):
    """Waits until the condition returns a true value, and returns that value."""
    # The limit only catches a hang, so it allows for a machine that is several times overloaded.
    deadline = time.monotonic() + 120 * SLOWDOWN
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def status_field(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{name}:"))


def processor_time(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads)


def has_ended(pid):
    try:
        return status_field(pid, "State") == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def descendants_of(pid):
    return [other for child in children_of(pid) for other in (child, *descendants_of(child))]


def tracer_of(process):
    """Waits until the process has a tracer, and returns the tracer's pid."""
    return eventually(lambda: int(status_field(process.pid, "TracerPid")))


def current_call(pid):
    """Returns the number and arguments of the call that the process waits in, or "running"."""
    return Path(f"/proc/{pid}/syscall").read_text()


def mappings(pid):
    found = []
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        first, *rest = line.split()
        if first.endswith(":"):
            found[-1].fields[first[:-1]] = rest
        else:
            extent = range(*(int(bound, 16) for bound in first.split("-")))
            permissions, _offset, _device, inode, *name = rest
            found.append(Mapping(extent, permissions, int(inode), " ".join(name), {}))
    return found
