"""Who gets in, and what one client can do to the others."""

import json
import os
import random
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.processes import NOBODY, children_of, eventually, status_field
from tests.support.results import assert_one_line, policy_of
from tests.system.guest.daemon import ASCD
from tests.system.kernel.clients import (
    ONE_FILE,
    READER,
    ask,
    connect,
    refusal,
    request,
    wait_until_idle,
)
from tests.system.kernel.pins import full_table_of_policies


@pytest.fixture(scope="module")
def readers(shared_lab):
    shared_lab.write("ok/a", ""), shared_lab.write("secret", "")
    return shared_lab.pair(READER, meta=ONE_FILE)


def reads(lab, program, **options):
    return lab.check(program, "ok/a", "secret", **options)


def is_traced(reader):
    """Also checks that its rules hold."""
    assert ask(reader, "ok/a") + ask(reader, "secret") == "10"
    return status_field(reader.pid, "TracerPid") != "0"


def test_the_same_file_uses_the_kernel_or_the_tracer(shared_lab, readers, daemon, user):
    lab, (original, hardened) = shared_lab, readers

    def gets_tracer():
        with lab.start(hardened, user=user) as reader:
            return is_traced(reader)

    assert reads(lab, original, user=user) == "11"
    assert not gets_tracer()
    daemon.stop(signal.SIGKILL)
    assert gets_tracer()


@pytest.mark.left_to_the_tracer
def test_status_and_doctor_say_which_and_why(shared_lab, readers, daemon):
    lab, hardened = shared_lab, readers[1]
    unhooked = lab.harden(
        readers[0], "states: [{name: n, moves: [{call: read, limit: 9}]}]", output=lab / "unhooked"
    )
    before = daemon.status()["declined"]
    assert reads(lab, unhooked) == "11"
    report = json.loads(lab.asc("status", "--json", hardened, unhooked).out)
    assert (report["back_end"], report["daemon"]["declined"]) == ("kernel", before + 1)
    assert [(p["back_end"], p["reason"].split()[-1]) for p in report["programs"]] == [
        ("kernel", str(daemon.pid)),
        ("tracer", "read"),
    ]
    assert "the kernel enforces deep rules, since ascd serves" in lab.asc("doctor").out
    daemon.stop()
    text = lab.asc("status", hardened).out
    assert text.startswith("deep rules: tracer, since no ascd serves")
    assert f"tracer   {hardened}\n" in text


def test_a_refusal_goes_to_the_log_and_the_journal(shared_lab, readers, daemon, user):
    lab = shared_lab
    assert reads(lab, readers[1], user=user) == "10"
    (event,) = lab.events()
    assert {
        key: event[key] for key in ("program", "call", "rule", "target", "access", "action")
    } == {
        "program": str(readers[1]),
        "call": "openat",
        "rule": "path",
        "target": str(lab / "secret"),
        "access": ["read"],
        "action": "errno",
    }
    assert event["source"].endswith("meta.yaml:3")
    sites = {(Path(s["object"]).name, s["address"]) for s in policy_of(readers[1])["sites"]}
    assert (Path(event["object"]).name, event["site"]) in sites
    assert f'[{event["pid"]}]: asc: denied openat("{lab / "secret"}", read)' in daemon.output()


def test_a_call_that_the_filter_refuses_is_logged_too(lab, user):
    source = """
    int main(void) {
        void *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ((void (*)(void))memcpy(code, "\\xb8\\x27\\0\\0\\0\\x0f\\x05\\xc3", 8))();
    }"""
    original, hardened = lab.pair(source, meta=ONE_FILE)
    lab.check(original, user=user)
    assert_one_line(lab.run(hardened, user=user), -signal.SIGSYS, "denied getpid")
    assert [(e["call"], e["rule"], e["action"]) for e in lab.events()] == [
        ("getpid", "site", "killed")
    ]


def test_the_kernel_passes_the_check(lab):
    assert lab.check(ASCD, "--check") == ""
    result = lab.run("unshare", "--pid", "--fork", ASCD, "--check")
    assert (result.status, result.err.startswith("ascd: this is a container")) == (1, True)


def test_an_altered_file_is_refused(shared_lab, readers):
    altered = shared_lab / "altered"
    altered.write_bytes(readers[1].read_bytes().replace(b"/ok/**\0", b"/**\0\0\0\0"))
    altered.chmod(0o755)
    assert_one_line(shared_lab.run(altered, "secret"), 126, "seal doesn't match")


# Maps a hardened file, and asks for its policy without the runtime's preparations.
RAW_CLIENT = """
#include <sys/socket.h>
#include <sys/un.h>
int main(int count, char **a) {
    struct sockaddr_un to = {AF_UNIX};
    static struct { int version, pid; long preamble, context, site, ticket, logs; } request = {1};
    static char reply[1 << 16];
    int channel = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    strcpy(to.sun_path, a[1]);
    request.preamble = (long)mmap(0, 4096, PROT_EXEC, MAP_PRIVATE, open(a[2], O_RDONLY), 0);
    if (count > 3) prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    CHECK(connect(channel, (void *)&to, sizeof to) == 0 && read(channel, &request.ticket, 8) == 8);
    CHECK(write(channel, &request, sizeof request) > 0 && read(channel, reply, sizeof reply) > 0);
    puts(*reply ? "admitted" : reply + 8);
}
"""


def test_a_peer_needs_no_new_privs_or_the_capability(lab, daemon):
    # Static, so that the library check has nothing else to object to.
    hardened = lab.harden(lab.compile("int main(void) {}", "-static", compiler="musl-gcc"))
    client_program = lab.compile(RAW_CLIENT, "-static", name="client_program")

    def answer(*more, user):
        return lab.check(
            client_program, daemon.store_path / "ascd.sock", hardened, *more, user=user
        )

    assert "only a process with no_new_privs or CAP_SYS_ADMIN" in answer(user=NOBODY)
    # These get as far as the inspection, which finds the client's own code mapped.
    for reply in (answer("no_new_privs", user=NOBODY), answer(user=None)):
        assert f"{client_program} is loaded but is not part of the policy" in reply


def test_the_peer_is_who_the_kernel_says(shared_lab, readers, daemon):
    with shared_lab.start(readers[1]) as victim:
        assert ask(victim, "ok/a") == "1"
        maps = Path(f"/proc/{victim.pid}/maps").read_text().splitlines()
        preamble = [line for line in maps if "r-xp" in line and line.endswith(".asc")][-1]
        client, ticket = connect(daemon)
        with client:
            client.send(request(ticket, int(preamble.split("-")[0], 16), pid=victim.pid))
            assert "can't inspect the program" in refusal(client)


def test_nonsense_refuses_that_start_alone(shared_lab, readers, daemon):
    chance = random.Random(1)
    messages = [
        lambda ticket: b"x",
        lambda ticket: request(bytes(8)),
        lambda ticket: request(ticket, version=2),
        lambda ticket: request(ticket) + b"more",
        lambda ticket: request(ticket, preamble=2**64 - 1),
        lambda ticket: request(ticket, preamble=id(None)),
        *[lambda ticket: chance.randbytes(chance.choice([39, 40, 41, 60000]))] * 10,
    ]
    descriptors = len(os.listdir(f"/proc/{daemon.pid}/fd"))
    for message in messages:
        client, ticket = connect(daemon)
        with client:
            client.send(message(ticket))
            assert "; " in refusal(client)
    client, ticket = connect(daemon)
    with client:
        socket.send_fds(client, [request(ticket)], [0, 1, 2])
        assert "can't make sense" in refusal(client)
    before = daemon.status()["admitted"]
    assert reads(shared_lab, readers[1]) == "10"
    assert daemon.status()["admitted"] == before + 1
    eventually(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) == descriptors)


@pytest.mark.left_to_the_tracer
def test_stalling_clients_hold_up_nobody(shared_lab, readers, restart):
    daemon = restart("--starts-per-user", "3")

    def is_admitted(user):
        with shared_lab.start(readers[1], user=user) as reader:
            return not is_traced(reader)

    with ExitStack() as stalled:

        def stall():
            client, ticket = connect(daemon)
            stalled.enter_context(client)
            return len(ticket)

        for _ in range(3):
            eventually(stall)
        # Past its quota, root gets the tracer. Others still get the kernel.
        assert (stall(), is_admitted(None), is_admitted(NOBODY)) == (0, False, True)
    eventually(lambda: is_admitted(None))

    client, ticket = connect(restart("--patience", "1"))
    with client:
        assert (len(ticket), client.recv(1)) == (8, b"")


@pytest.mark.left_to_the_tracer
def test_a_user_past_the_quota_gets_the_tracer(shared_lab, readers, restart):
    wait_until_idle(restart("--processes-per-user", "2"))
    with ExitStack() as stack:
        users = (NOBODY, NOBODY, NOBODY, NOBODY - 1)
        started = (stack.enter_context(shared_lab.start(readers[1], user=user)) for user in users)
        assert [is_traced(reader) for reader in started] == [False, False, True, False]


@pytest.mark.left_to_the_tracer
def test_a_full_table_of_policies_leaves_a_start_to_the_tracer(lab, daemon):
    lab.write("ok/a", ""), lab.write("secret", "")
    _, hardened = lab.pair(READER, meta=ONE_FILE)
    with full_table_of_policies(daemon), lab.start(hardened) as reader:
        assert is_traced(reader)
    assert "no room for another policy" in daemon.output()
    with lab.start(hardened) as reader:
        assert not is_traced(reader)


@pytest.mark.left_to_the_tracer
def test_a_full_map_leaves_a_start_to_the_tracer(shared_lab, readers, daemon, restart):
    def unload():
        return subprocess.run([ASCD, "--store", daemon.store_path, "--unload"]).returncode

    wait_until_idle(daemon)
    daemon.stop()
    assert unload() == 0
    small = restart("--capacity", "2")
    with ExitStack() as stack:
        running = [stack.enter_context(shared_lab.start(readers[1])) for _ in "12"]
        assert [ask(reader, "ok/a") for reader in running] == ["1", "1"]
        with shared_lab.start(readers[1]) as third:
            assert is_traced(third)
        assert "raise --capacity" in small.output()
        assert [ask(r, path) for r in running for path in ("ok/a", "secret")] == ["1", "0"] * 2
        small.stop()
        assert unload() == 1, "they would lose their rules"
        small.start()
    wait_until_idle(small)
    assert reads(shared_lab, readers[1]) == "10"
    wait_until_idle(small)
    small.stop()
    assert unload() == 0


@pytest.mark.slow
def test_a_thousand_starts_leak_nothing(shared_lab, readers, daemon):
    wait_until_idle(daemon)
    before, descriptors = daemon.status(), os.listdir(f"/proc/{daemon.pid}/fd")
    with ThreadPoolExecutor(50) as pool:
        outputs = set(pool.map(lambda _: shared_lab.check(readers[1], "ok/a"), range(1000)))
    assert (outputs, daemon.status()["admitted"]) == ({"1"}, before["admitted"] + 1000)
    wait_until_idle(daemon)
    eventually(lambda: not children_of(daemon.pid))
    assert len(os.listdir(f"/proc/{daemon.pid}/fd")) <= len(descriptors)


def test_a_program_with_an_address_zone_and_no_rules_starts_without_ascd(lab, daemon):
    source = """
    #include "attacks.h"
    int main(int count, char **arguments) {
        CHECK(!tracer_pid() && system("true") == 0);
        if (count > 1)
            return enter(site_in(getppid), SYS_mkdir, (long)"loot", 0700);
        return injected_mkdir("loot");
    }
    """
    original, hardened = lab.pair(source, traced=False)
    admitted = daemon.status()["admitted"]
    for arguments in ((), ("from libc",)):
        lab.check(original, *arguments)
        (lab / "loot").rmdir()
        assert lab.run(hardened, *arguments).status == -signal.SIGSYS
        assert not (lab / "loot").exists()
    assert daemon.status()["admitted"] == admitted
    assert [event["call"] for event in lab.events()] == ["mkdir"] * 2
