"""The collector's choice among captured audit records, with a stand-in for the kernel."""

import shutil
import socket
import struct

import pytest

from asc.services.journal.audit import listening_to_audit
from asc.services.journal.audit_filter import attach_filter
from asc.services.journal.senders import Origin, Senders
from asc.store import history
from asc.store.history import History
from asc.store.services import Deployment, Service
from tests.support.audit import CONFINED, Replay, messages, records
from tests.support.events import waiting

PACKAGED, UNIT, OTHER = "/usr/sbin/web", "web@a.service", "web@b.service"
FIRST = slice(4, 7)  # The first refusal comes with the record of its domain.


def datagram(kind, text):
    return struct.pack("IHHII", len(text), kind, 0, 0, 0) + text


class Netlink(socket.socket):
    port = 0

    def recvfrom(self, size, flags):
        return self.recv(size, flags), (self.port, 1)


@pytest.fixture(scope="module")
def program(shared_lab):
    return shared_lab.harden(shared_lab.compile("int main(void) {}"), CONFINED)


@pytest.fixture
def collect(lab, program):
    """Runs one collector over some messages."""
    lab.use_own_store()

    def run(sent, units=(UNIT,), cgroups=(), port=0, packaged=PACKAGED):
        for unit in units:
            (service := Service(lab.store, unit, Deployment(1, (packaged,), "", ""))).save()
            (copy,) = service.copies(service.current).values()
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(program, copy)
        senders = Senders(lambda sender: dict(cgroups).get(sender.pid), lambda _: {})
        kernel, end = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        with kernel, Netlink(fileno=end.detach()) as channel:
            channel.port = port
            with listening_to_audit(channel, lab.store, senders, lab / "domains") as listener:
                for each in sent:
                    kernel.send(datagram(*each))
                return list(listener.new_events(is_last_look=True))

    return run


def in_a_child(sent):
    return [(k, t.replace(b" pid=151", b" pid=152") if k == 1300 else t) for k, t in sent]


def test_a_process_that_is_gone_belongs_to_the_only_service_that_runs_it(collect):
    found = collect(messages(PACKAGED))
    assert {origin for origin, _ in found} == {Origin(UNIT, 0, may_teach=True)}
    assert len(found) == 26
    assert (found[0][1]["program"], found[0][1]["target"]) == (PACKAGED, "/tmp/d/f")


def test_a_program_that_is_a_symlink_runs_under_its_targets_name(collect, lab):
    (link := lab / "link").symlink_to(PACKAGED)
    assert {origin.unit for origin, _ in collect(messages(PACKAGED), packaged=str(link))} == {UNIT}


def test_among_instances_the_cgroups_decide(collect):
    sent, units = in_a_child(messages(PACKAGED)[FIRST]), (UNIT, OTHER)
    for pid in (151, 152):
        assert [origin.unit for origin, _ in collect(sent, units, {pid: OTHER})] == [OTHER]
    assert not collect(sent, units)


def test_other_processes_records_are_passed_over(collect):
    assert not collect(messages("/usr/bin/true"), cgroups={151: UNIT})
    assert not collect(messages(PACKAGED), cgroups={151: "cron.service"})
    assert not collect([(k, t.replace(b" uid=0", b" uid=1000")) for k, t in messages(PACKAGED)])
    assert not collect(messages(PACKAGED), port=99)


def test_it_needs_no_call_of_landlocks(collect, lab, program, monkeypatch):
    meta = 'paths: landlock\nallow: [{call: bind, address: "*:80"}]'
    ports_only = lab.harden(program.with_suffix(""), meta)
    monkeypatch.setattr("policygen.policy.rules.landlock_abi", lambda: 0)
    assert collect(messages(ports_only)[FIRST], units=(), cgroups={151: UNIT})


def test_the_next_collector_knows_a_domain_until_it_ends(collect):
    accesses = [each for each in messages(PACKAGED) if each[0] == 1423]
    collect(messages(PACKAGED)[FIRST])
    assert len(collect(accesses)) == len(accesses)
    collect([each for each in messages() if b"deallocated" in each[1]])
    assert not collect(accesses)


def test_a_collected_refusal_is_listed_once(collect, lab, program, monkeypatch):
    monkeypatch.setenv("ASC_HOME", str(lab.store.path))
    own = lab.harden(program.with_suffix(""), CONFINED, output=lab / "own")
    ((origin, event),) = collect(messages(PACKAGED)[FIRST])
    monkeypatch.setattr(history, "host_sources", lambda: [Replay(records(own))])
    assert len(History(None, print).read()) == 26
    monkeypatch.setattr(History, "_journal", lambda _: {"c": event | {"unit": origin.unit}})
    assert [each["unit"] for each in History(None, print).read()] == [UNIT]


@pytest.mark.parametrize("serial", [b":%d)", b":42949672%02d)"])
def test_the_filter_passes_only_denials_and_failed_calls(serial):
    sent = [(k, t.replace(b":9)", serial % 9)) for k, t in messages()]
    wanted = [(k, t) for k, t in sent if k in (1326, 1423, 1424) or b" success=no " in t]
    kernel, channel = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    with kernel, channel:
        attach_filter(channel)
        for each in sent:
            kernel.send(datagram(*each))
        assert len(wanted) < len(sent)
        assert waiting(channel) == [datagram(*each) for each in wanted]
