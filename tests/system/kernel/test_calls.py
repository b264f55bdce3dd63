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
from tests.support.actor import CWD, Message, inet
from tests.support.processes import eventually, status_field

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
def ruled(shared_stage):
    return shared_stage.harden(NOTHING)


@pytest.fixture(scope="module")
def server():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        yield inet(*listener.getsockname())


def with_address(actor, name, address):
    fd = actor.socket(socket.AF_INET, socket.SOCK_DGRAM, 0)
    return {
        "bind": (fd, inet("127.0.0.1", 0), 16),
        "connect": (fd, address, 16),
        "sendto": (fd, "x", 1, 0, address, 16),
        "sendmsg": (fd, Message(address)),
        "sendmmsg": (fd, Message(address), 1),
    }[name]


def with_paths(actor, name, operation):
    arguments = {0: "target"} if name.startswith("symlink") else {}
    for operand in operation.operands:
        path = "t/new" if operand.use in (Use.CREATE, Use.MOVE_TO) else "t/file"
        if operand.use == Use.CHANGE_OPEN_FILE:
            path = actor.open(path, 0)
        arguments[operand.position] = "t/directory" if name == "rmdir" else path
        if operand.dirfd != NO_ARGUMENT:
            arguments[operand.dirfd] = CWD
    return [*map(arguments.get, sorted(arguments)), *OTHER_ARGUMENTS.get(name, ())]


def make_call(stage, actor, number, address):
    name, operation = name_of(number), OPERATIONS[number]
    tree = stage.fresh("t", TREE)
    (tree / "file").chmod(0o755)
    os.setxattr(tree / "file", "user.x", b"v")
    if operation.family & SOCKETS:
        return getattr(actor, name)(*with_address(actor, name, address))
    return getattr(actor, name)(*with_paths(actor, name, operation))


@contextmanager
def tracer_stopped(actor):
    """The actor can make any call, exec among them, so it has one."""
    tracer = int(status_field(actor.getpid(), "TracerPid"))
    assert tracer
    os.kill(tracer, signal.SIGSTOP)
    try:
        eventually(lambda: status_field(tracer, "State") == "T")
        yield
    finally:
        os.kill(tracer, signal.SIGCONT)


@pytest.mark.parametrize("number", sorted(OPERATIONS.keys() - {UNHOOKED}), ids=name_of)
def test_a_path_or_address(ruled, server, number):
    with ruled.run(hardened=False) as actor:
        unhardened = make_call(ruled, actor, number, server)
    if unhardened in ("ENOSYS", "EINVAL") and number > 450:
        assert unhardened == "ENOSYS", "this kernel has the call, so it needs arguments here"
        return
    assert isinstance(unhardened, int)
    with ruled.run() as actor, tracer_stopped(actor):
        assert make_call(ruled, actor, number, server) == "EACCES"
    rule = "address" if OPERATIONS[number].family & SOCKETS else "path"
    assert [(e["call"], e["rule"]) for e in ruled.lab.events()] == [(name_of(number), rule)]


def test_the_call_with_no_hook_is_refused_as_a_bypass(ruled):
    assert OPERATIONS[UNHOOKED].family == Family.XATTR
    for hardened, result in ((False, "ENOSYS"), (True, "EACCES")):
        with ruled.run(hardened) as actor:
            assert actor.file_setattr(CWD, "t/file", bytes(32), 32, 0) == result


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


def test_the_other_hooks_are_for_moves(daemon, stage):
    others = {BY_NUMBER[n].name for n in HOOKS.keys() - OPERATIONS.keys() if HOOKS[n] != FEXIT_HOOK}
    assert others == {"listen", "fork", "vfork", "clone", "clone3"}
    stage.harden("states: [{name: n, moves: [{call: listen, limit: 1}, {call: fork, limit: 1}]}]")
    with stage.run() as actor, tracer_stopped(actor):
        assert set(daemon.status()["observed"]) >= others
        fd = actor.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)
        assert (actor.bind(fd, b"\1\0", 2), actor.listen(fd, 1)) == (0, 0)
    with stage.run() as actor:
        fd = actor.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0)
        assert [actor.bind(fd, b"\1\0", 2), actor.listen(fd, 1), actor.listen(fd, 1)] == [
            0,
            0,
            "ended",
        ]


def test_open_then_close_takes_no_trip_to_the_tracer(stage):
    stage.lab.write("data/a", "")
    stage.harden(ONE_AT_A_TIME)
    with stage.run() as actor:
        with tracer_stopped(actor):
            assert [actor.opens("data/a") for _ in range(3)] == ["ok"] * 3
            assert actor.open("data/a", 0) == 3
        assert actor.open("data/a", 0) == "ended"
