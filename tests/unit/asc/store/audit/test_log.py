"""From captured records to events, explanations and suggestions."""

import shutil

import pytest

from asc.explain.events import explanation, log_line
from asc.install.from_log import learn_from_log
from asc.store import history
from asc.store.audit import log, visibility
from asc.store.audit.log import AuditLog
from asc.store.audit.records import parse_record
from asc.store.history import History
from asc.store.services import Deployment, Service
from policygen.errors import AscError
from tests.support.audit import CONFINED, Replay, messages, records

SYSCALL, DOMAIN = 1300, 1424
REFUSED = [
    ("openat", "path", "/tmp/d/f", "read"),
    ("openat", "path", "/tmp/d/f", "read write"),
    ("openat", "path", "/tmp/d/a b\n", "read"),
    ("openat", "path", "/tmp/d", "read subtree"),
    *((call, "path", "/tmp/d", "write subtree") for call in ("creat", "mkdir", "unlink")),
    *((c, "path", d, "write subtree") for c in ("rename", "link") for d in ("/tmp/d", "/tmp/d/e")),
    ("symlink", "path", "/tmp/d", "write subtree"),
    ("truncate", "path", "/tmp/d/f", "write"),
    ("execve", "path", "/tmp/d/f", "execute"),
    ("connect", "address", "127.0.0.1:8081", "reach"),
    ("bind", "address", "127.0.0.1:8081", "reach"),
    ("connect", "address", "[::1]:8082", "reach"),
    *((call, "address", "127.0.0.1:8081", "reach") for call in ("sendto", "connect", "bind")),
    ("bind", "address", "*:0", "reach"),
    ("connect", "address", "/tmp/d/s", "reach"),
    ("connect", "address", "@abs", "reach"),
    ("bind", "address", "/tmp/d", "reach subtree"),
    ("kill", "signal", "150 (web)", ""),
    ("readlink", "bypass", "150 (web)", ""),
]


@pytest.fixture(scope="module")
def program(shared_lab):
    lab = shared_lab.use_own_store()
    return lab.harden(lab.compile("int main(void) {}"), CONFINED)


@pytest.fixture(autouse=True)
def _its_store(shared_lab, program, monkeypatch):
    monkeypatch.setenv("ASC_HOME", str(shared_lab.store.path))
    monkeypatch.setattr(visibility, "landlock_abi", lambda: 7)
    monkeypatch.setattr(visibility, "audit_status", lambda: visibility.Status(0, 1, 0, 0))
    monkeypatch.setattr(log, "audit_status", visibility.audit_status)


def events_of(*sources):
    return list(AuditLog([*map(Replay, sources)]).new_events())


def history_of(monkeypatch, source, warn=pytest.fail):
    monkeypatch.setattr(history, "host_sources", lambda: [source])
    return History(None, warn)


def test_each_right_becomes_an_event_once(program):
    events = events_of(records(program), records(program, without=[SYSCALL]))
    assert [(e["call"], e["rule"], e["target"], " ".join(e["access"])) for e in events] == REFUSED
    assert {(e["program"], e["pid"], e["user"]) for e in events} == {(str(program), 151, "root")}


@pytest.mark.parametrize("lost", [SYSCALL, DOMAIN])
def test_either_record_tells_the_program(program, lost):
    events = events_of(records(program, without=[lost]))
    assert [(e["rule"], e["target"]) for e in events] == [each[1:3] for each in REFUSED]


def test_other_domains_are_not_ascs(program, shared_lab, monkeypatch):
    for other in (
        "/usr/bin/true",
        shared_lab / "gone",
        shared_lab.harden(shared_lab / "app", output=shared_lab / "free"),
    ):
        assert not events_of(records(other))
    # The hardened program runs inside a domain that another program has made.
    domains = [record for record in records("/usr/bin/true") if record.type == DOMAIN]
    assert not events_of(records(program, without=[DOMAIN]), domains)
    monkeypatch.setenv("ASC_HOME", str(shared_lab / "another-store"))
    assert not events_of(records(program))


def test_a_fresh_denial_waits_for_its_call(program, monkeypatch):
    access, domain, call = records(program)[1:4]
    monkeypatch.setattr(log.time, "time", lambda: access.stamp.milliseconds / 1000)
    audit_log = AuditLog([source := Replay([access, domain])])
    assert not list(audit_log.new_events(is_last_look=False))
    source.waiting = [call]
    assert [event["call"] for event in audit_log.new_events(is_last_look=False)] == ["openat"]


def test_the_explanation_names_the_entry_and_the_child(program, shared_lab):
    calls = [record for record in records("/usr/bin/helper") if record.type == SYSCALL]
    events = events_of(records(program, without=[SYSCALL]), calls)
    assert set(explanation(events[0])) >= {
        f"program:   {program}, pid 151",
        "child:     /usr/bin/helper",
        "target:    /tmp/d/f (read)",
        f"denied by: {shared_lab / 'meta.yaml'}:3",
        'allow by:  - {call: open, path: "/tmp/d/f", access: read}',
    }
    assert "openat /tmp/d/f (read) in its child /usr/bin/helper: path" in log_line(events[0])
    entries = {line[11:] for e in events for line in explanation(e) if line.startswith("allow by")}
    assert entries >= {
        '- {call: open, path: "/tmp/d/**", access: write}',
        '- {call: exec, path: "/tmp/d/f"}',
        '- {call: connect, address: "*:8082"}',
        '- {call: connect, address: "@abs"}',
        '- {call: bind, address: "/tmp/d/**"}',
    }


def test_a_hostile_name_stays_text_in_a_suggestion(program, shared_lab, monkeypatch):
    name = b'/a* pid=1\n  - {call: open, path: "/**"}\x1b\xff'.hex().upper().encode()
    changed = (parse_record(k, t.replace(b'"/tmp/d/f"', name)) for k, t in messages(program))
    meta = shared_lab.meta(CONFINED)
    learned = learn_from_log(meta, history_of(monkeypatch, Replay(filter(None, changed))))
    added = learned.new_text.split("$LAB")[0].splitlines()[4:]
    assert '  # - {call: open, path: "/tmp/d/**", access: [read, write]}' in added
    assert any('"/a\\\\* pid=1' in line for line in added)
    assert all(line.isprintable() and line.startswith("  #") for line in added)


@pytest.mark.parametrize(
    ("abi", "status", "source", "cause"),
    [
        (6, (1, 0), {}, "this kernel's Landlock logs nothing"),
        (7, (0, 0), {}, "auditing is off"),
        (7, ConnectionRefusedError, {}, "as in a container"),
        (7, (1, 500), {"is_lossless": False}, "an audit daemon takes"),
        (7, (1, 0), {"is_lossless": False, "is_readable": False}, "ring buffer can't be read"),
        (7, (1, 0), {"is_lossless": False, "has_gaps": True}, "has dropped audit records"),
    ],
)
def test_why_says_what_it_cant_see(program, monkeypatch, abi, status, source, cause):
    def ask():
        if not isinstance(status, tuple):
            raise status
        return visibility.Status(0, status[0], 0, status[1])

    monkeypatch.setattr(visibility, "landlock_abi", lambda: abi)
    for module in (visibility, log):
        monkeypatch.setattr(module, "audit_status", ask)
    vars(replay := Replay([])).update(source)
    with pytest.raises(AscError, match=f"Landlock refuses to {program}, since .*{cause}"):
        history_of(monkeypatch, replay).find(None)


def test_with_auditing_on_an_empty_log_means_no_refusal(monkeypatch):
    with pytest.raises(AscError, match="nothing has been refused"):
        history_of(monkeypatch, Replay([])).find(None)


def by_user(user, program):
    changed = (
        (kind, text.replace(b" uid=0 ", b" uid=%d " % user)) for kind, text in messages(program)
    )
    return list(filter(None, (parse_record(*each) for each in changed)))


def test_a_person_who_runs_a_services_copy_is_not_the_service(program, shared_lab):
    deployment = Deployment(1, ("/usr/sbin/web",), "", "")
    (service := Service(shared_lab.store, "web.service", deployment)).save()
    (copy,) = service.copies(deployment).values()
    copy.parent.mkdir(parents=True)
    shutil.copy(program, copy)
    assert events_of(by_user(33, copy))
    assert not events_of(by_user(4242, copy))


def test_a_file_that_its_user_could_alter_names_no_meta_policy(program, shared_lab):
    own = shutil.copy(program, shared_lab / "own")
    assert events_of(by_user(4242, own))[0]["source"]
    own.chmod(0o777)
    assert {event["source"] for event in events_of(by_user(4242, own))} == {None}
