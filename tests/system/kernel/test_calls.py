"""Each call that the LSM has a hook for is refused by the kernel, while the tracer stands still."""

import os
import signal
import socket
import struct
from contextlib import contextmanager

import pytest

from policygen.syscalls.lsm_hooks import FEXIT_HOOK, HOOKS, UNHOOKED
from policygen.syscalls.operations import NO_ARGUMENT, OPERATIONS, SOCKETS, Family, Use
from policygen.syscalls.table import BY_NUMBER, name_of
from tests.integration.rules.test_states import ONE_AT_A_TIME
from tests.support.processes import eventually, status_field
from tests.support.syscall_driver import CWD, Message, inet

NOTHING = """
allow:
  - {call: open, path: "$LAB/t/file"}
  - {call: exec, path: none}
  - {call: network, address: none}
"""
TREE = {"file": "#!/bin/sh\necho 0\n", "directory": None}
# What follows the paths, where zeros won't do.
OTHER_ARGUMENTS = {
    "open": [os.O_WRONLY],
    "openat": [os.O_WRONLY],
    "openat2": [struct.pack("3Q", os.O_WRONLY, 0, 0), 24],
    "execve": [["x"]],
    "execveat": [["x"]],
    **dict.fromkeys(("setxattr", "lsetxattr", "fsetxattr"), ("user.x", "v", 1)),
    **dict.fromkeys(("removexattr", "lremovexattr", "fremovexattr"), ("user.x",)),
}


@pytest.fixture(scope="module")
def ruled(shared_harness):
    return shared_harness.harden(NOTHING)


@pytest.fixture(scope="module")
def server():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        yield inet(*listener.getsockname())


def with_address(driver, name, address):
    fd = driver.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
    return {
        "bind": (fd, inet("127.0.0.1", 0), 16),
        "connect": (fd, address, 16),
        "sendto": (fd, "x", 1, 0, address, 16),
        "sendmsg": (fd, Message(address)),
        "sendmmsg": (fd, Message(address), 1),
    }[name]


def with_paths(driver, name, operation):
    arguments = {0: "target"} if name.startswith("symlink") else {}
    for operand in operation.operands:
        path = "t/new" if operand.use in (Use.CREATE, Use.MOVE_TO) else "t/file"
        if operand.use == Use.CHANGE_OPEN_FILE:
            path = driver.open(path, 0)
        arguments[operand.position] = "t/directory" if name == "rmdir" else path
        if operand.dirfd != NO_ARGUMENT:
            arguments[operand.dirfd] = CWD
    return [*map(arguments.get, sorted(arguments)), *OTHER_ARGUMENTS.get(name, ())]


def make_call(harness, driver, number, address):
    name, operation = name_of(number), OPERATIONS[number]
    tree = harness.fresh("t", TREE)
    (tree / "file").chmod(0o755)
    os.setxattr(tree / "file", "user.x", b"v")
    if operation.family & SOCKETS:
        return getattr(driver, name)(*with_address(driver, name, address))
    return getattr(driver, name)(*with_paths(driver, name, operation))


@contextmanager
def tracer_stopped(driver):
    """The driver can make any call, exec among them, so it has one."""
    tracer = int(status_field(driver.getpid(), "TracerPid"))
    assert tracer
    os.kill(tracer, signal.SIGSTOP)
    try:
        eventually(lambda: status_field(tracer, "State") == "T")
        yield
    finally:
        os.kill(tracer, signal.SIGCONT)


@pytest.mark.parametrize("number", sorted(OPERATIONS.keys() - {UNHOOKED}), ids=name_of)
def test_a_path_or_address(ruled, server, number):
    with ruled.run(hardened=False) as driver:
        unhardened = make_call(ruled, driver, number, server)
    if unhardened in ("ENOSYS", "EINVAL") and number > 450:
        assert unhardened == "ENOSYS", "this kernel has the call, so it needs arguments here"
        return
    assert isinstance(unhardened, int)
    with ruled.run() as driver, tracer_stopped(driver):
        assert make_call(ruled, driver, number, server) == "EACCES"
    rule = "address" if OPERATIONS[number].family & SOCKETS else "path"
    assert [(e["call"], e["rule"]) for e in ruled.lab.events()] == [(name_of(number), rule)]


def test_the_call_with_no_hook_is_refused_as_a_bypass(ruled):
    assert OPERATIONS[UNHOOKED].family == Family.XATTR
    for hardened, result in ((False, "ENOSYS"), (True, "EACCES")):
        with ruled.run(hardened) as driver:
            assert driver.file_setattr(CWD, "t/file", bytes(32), 32, 0) == result


def test_an_access_list_is_an_attribute(ruled):
    entries = [(1, 6, -1), (2, 6, 1), (4, 4, -1), (0x10, 6, -1), (0x20, 4, -1)]
    acl = struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)
    name = "system.posix_acl_access"
    ruled.fresh("t", TREE)
    for hardened, result in ((False, 0), (True, "EACCES")):
        with ruled.run(hardened) as a:
            assert (
                a.setxattr("t/file", name, acl, len(acl), 0)
                == a.removexattr("t/file", name)
                == result
            )


def test_the_other_hooks_are_for_moves(daemon, harness):
    others = {BY_NUMBER[n].name for n in HOOKS.keys() - OPERATIONS.keys() if HOOKS[n] != FEXIT_HOOK}
    assert others == {"listen", "fork", "vfork", "clone", "clone3"}
    harness.harden("states: [{name: n, moves: [{call: listen, limit: 1}, {call: fork, limit: 1}]}]")
    with harness.run() as driver, tracer_stopped(driver):
        assert set(daemon.status()["observed"]) >= others
        fd = driver.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)
        assert (driver.bind(fd, b"\1\0", 2), driver.listen(fd, 1)) == (0, 0)
    with harness.run() as driver:
        fd = driver.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)
        assert [driver.bind(fd, b"\1\0", 2), driver.listen(fd, 1), driver.listen(fd, 1)] == [
            0,
            0,
            "ended",
        ]


def test_open_then_close_takes_no_trip_to_the_tracer(harness):
    harness.lab.write("data/a", "")
    harness.harden(ONE_AT_A_TIME)
    with harness.run() as driver:
        with tracer_stopped(driver):
            assert [driver.opens("data/a") for _ in range(3)] == ["ok"] * 3
            assert driver.open("data/a", 0) == 3
        assert driver.open("data/a", 0) == "ended"
