"""An audit log becomes observations, whatever the program has written into it."""

import os

from policygen.learning.observations import Observation, Scope, read_run
from policygen.syscalls.operations import FILES, Access

FLAGS = os.O_RDWR | os.O_CREAT | os.O_EXCL
EVENT = {
    "rule": "path",
    "call": "openat",
    "target": "/srv/a",
    "access": ["write"],
    "arguments": ["0x0", "0x0", hex(FLAGS), hex(0o600)],
    "caller": "0x1234",
    "pid": 7,
}


def read(*events):
    return read_run(events, FILES, FILES, {0x1234: "save"}.get)


def test_a_file_that_is_made_as_mkstemp_does():
    run = read(EVENT)
    assert run.observations == {Observation(Scope("open", FILES, "save"), "/srv/a", Access.WRITE)}
    assert (run.pids, run.created, run.made_privately) == ({7}, {"/srv/a"}, {"/srv/a"})


def test_malformed_events_are_skipped():
    changes = ({"call": "no"}, {"target": 5}, {"access": [1]}, {"arguments": []}, {"pid": None})
    assert read(*(EVENT | change for change in changes), EVENT | {"target": "/b"}) == read(
        EVENT | {"target": "/b"}
    )
