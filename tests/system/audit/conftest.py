import socket
from pathlib import Path

import pytest

from asc.store.audit.visibility import why_landlock_is_silent
from asc.store.history import History
from tests.support.processes import eventually
from tests.system.guest import IN_GUEST


@pytest.fixture(scope="session", autouse=True)
def _ring_buffer_without_a_limit():
    assert IN_GUEST, "run `make test-audit`"
    assert not why_landlock_is_silent()
    Path("/proc/sys/kernel/printk_ratelimit").write_text("0")


@pytest.fixture
def listener():
    """A TCP socket that listens on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture
def await_events():
    """A thread of the kernel writes the records, some time after the refusal."""

    def events_of(program, count):
        events = [e for e in History(None, pytest.fail).read() if e["program"] == str(program)]
        return len(events) >= count and events

    return lambda program, count: eventually(lambda: events_of(program, count))
