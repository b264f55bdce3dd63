"""What Landlock refuses to a hardened program is explained from the kernel's own records."""

import os
import select
import socket

import pytest

from asc.explain.events import explanation
from asc.install.from_log import learn_from_log
from asc.services.journal.audit import listening_to_audit
from asc.services.journal.senders import Senders
from asc.store.audit.visibility import NETLINK_AUDIT
from asc.store.history import History
from asc.store.programs import read_hardened

# This tries six things, and prints a 1 for each that works.
SOURCE = """
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

static void tell(int result) { dprintf(1, "%d", result >= 0); }

int main(int count, char **arguments) {
    struct sockaddr_in port = {AF_INET, htons(atoi(arguments[3])), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un local = {AF_UNIX};
    strcpy(local.sun_path, arguments[4]);
    tell(open(arguments[1], O_RDONLY));
    tell(creat(arguments[2], 0600));
    tell(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&port, sizeof port));
    tell(connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&local, sizeof local));
    tell(kill(getppid(), 0));
    if (!fork())
        execv(arguments[5], (char *[]){"reader", arguments[1], NULL});
    tell(wait(&count) < 0 || count ? -1 : 0);
}
"""
READER = "int main(int count, char **arguments) { return open(arguments[1], O_RDONLY) < 0; }"
META = """
paths: landlock
signals: own
allow:
  - {call: open, path: $LAB/reader}
  - {call: connect, address: "*:1"}
deny: [chmod, chown, utimes, xattr]
"""
HOSTILE = 'a b"\npid=1'


@pytest.fixture(scope="module")
def programs(shared_lab):
    reader = shared_lab.compile(READER, name="reader")
    original, hardened = shared_lab.pair(SOURCE, meta=META)
    return original, hardened, reader


@pytest.fixture
def attempt(lab, programs, listener):
    """Runs a program against a file, a port and a socket of this test."""
    file, port = lab.write(HOSTILE, ""), listener.getsockname()[1]
    with socket.create_server(str(lab / "socket"), family=socket.AF_UNIX):
        arguments = (file, lab / "new", str(port), lab / "socket", programs[2])
        yield lambda program: lab.check(program, *arguments)


@pytest.mark.slow
def test_each_refusal_is_explained_and_its_suggestion_cures_it(
    lab, shared_lab, programs, listener, attempt, await_events
):
    original, hardened, reader = programs
    assert (attempt(hardened), attempt(original)) == ("000000", "111111")
    events = await_events(hardened, 6)
    assert [(e["call"], e["rule"], e["target"].split(" (")[0], e["object"]) for e in events] == [
        ("openat", "path", str(lab / HOSTILE), str(hardened)),
        ("creat", "path", str(lab.directory), str(hardened)),
        ("connect", "address", f"127.0.0.1:{listener.getsockname()[1]}", str(hardened)),
        ("connect", "address", str(lab / "socket"), str(hardened)),
        ("kill", "signal", str(os.getpid()), str(hardened)),
        ("openat", "path", str(lab / HOSTILE), str(reader)),
    ]
    assert f"denied by: {shared_lab / 'meta.yaml'}:7" in explanation(events[2])
    why = lab.asc("why")
    assert f"child:     {reader}\n" in why.out
    assert not why.err
    assert f'target:    {lab.directory}/a b"\\npid=1 (read)\n' in why.out

    learned = learn_from_log(shared_lab / "meta.yaml", History(None, pytest.fail))
    meta = learned.new_text.replace("# - ", "- ").removeprefix("version: 1\n")
    cured = lab.harden(original, meta)
    assert attempt(cured) == "111101"
    assert not read_hardened(cured).policy.rules.left_by_landlock()


def test_the_collector_gets_them_through_its_filter(lab, programs, attempt, monkeypatch):
    # The host has installed the program, so this store has no record of it.
    monkeypatch.setattr("asc.store.audit.owners.Owners.knows", lambda *_: True)
    senders, found = Senders(lambda _: "web.service", lambda _: {}), []
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_AUDIT) as channel:
        channel.bind((0, 1))
        with listening_to_audit(channel, lab.store, senders, lab / "domains") as listener:
            attempt(programs[1])
            while len(found) < 6:
                select.select([channel], [], [], 1)
                found += listener.new_events(is_last_look=False)
    assert {origin.unit for origin, _ in found} == {"web.service"}
    calls = [event["call"] for _, event in found]
    assert calls == ["openat", "creat", "connect", "connect", "kill", "openat"]
