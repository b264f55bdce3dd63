"""Turns a denial into the event that the tracer would have logged."""

from asc.store.audit.blockers import ABSTRACT_SOCKET, SIGNAL, need_of
from asc.store.audit.denials import Denial
from asc.store.audit.owners import Enforcement, Program
from asc.store.audit.records import Record, RecordType
from asc.store.events import EVENT_VERSION, FIELDS, RULES
from asc.store.log import Event, as_line, completed
from policygen.policy.rules import RuleSet
from policygen.syscalls.operations import SOCKETS, Family
from policygen.syscalls.table import BY_NUMBER, NUMBERS, name_of

_AUDIT_ARCH_X86_64 = 0xC000_003E
_UNKNOWN_CALL = -1
# These stand in for the call if the host keeps no SYSCALL records.
_USUAL_CALLS = {
    Family.OPEN: "open",
    Family.EXEC: "execve",
    Family.CONNECT: "connect",
    Family.BIND: "bind",
}


def _call(record: Record | None, usual: str = "") -> Event:
    """The kernel records at most four arguments."""
    if not record or (number := record.number("syscall")) is None:
        return {"call": usual or "a call", "number": NUMBERS.get(usual, _UNKNOWN_CALL)}
    if record.number("arch", 16) != _AUDIT_ARCH_X86_64:
        return {"call": f"32-bit call {number}", "number": _UNKNOWN_CALL}
    count = len(BY_NUMBER[number].arguments) if number in BY_NUMBER else 0
    values = (record.number(f"a{position}", 16) for position in range(count))
    arguments = [hex(value) for value in values if value is not None]
    return {"call": name_of(number), "number": number, "arguments": arguments}


def _target(record: Record) -> str | None:
    fields, blockers = record.fields, record.fields.get("blockers", "")
    if blockers.startswith("net."):
        # The kernel leaves out a host or a port that is zero.
        host = fields.get("daddr") or fields.get("saddr") or "*"
        port = fields.get("dest") or fields.get("src") or "0"
        return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if "opid" in fields:
        return f"{fields['opid']} ({record.name('ocomm')})"
    path = record.name("path")
    return path.replace("\0", "@") if path and blockers == ABSTRACT_SOCKET else path


def _source(rules: RuleSet, family: Family) -> str | None:
    """A table from an older asc has no line for a family that Landlock alone enforces."""
    entries = (note.source for note in rules.notes if note.kind == "allow")
    return rules.sources.get(family) or next(entries, None)


def _by_landlock(denial: Denial, rules: RuleSet) -> Event:
    blockers = denial.record.fields.get("blockers", "")
    family, access = need_of(blockers)
    if blockers == SIGNAL:
        details = {
            "rule": "signal",
            "source": rules.own_signals or None,
            **_call(denial.call, "kill"),
        }
    elif not family:
        details = {"rule": "bypass", **_call(denial.call)}
    else:
        details = {
            "rule": "address" if family & SOCKETS else "path",
            "access": [str(bit.name).lower() for bit in access],
            "source": _source(rules, family),
            **_call(denial.call, _USUAL_CALLS[family]),
        }
    return details | {"action": "errno", "target": _target(denial.record), "finding": blockers}


def event_of(denial: Denial, program: Program, enforcement: Enforcement) -> Event:
    if denial.record.type == RecordType.SECCOMP:
        details = {"rule": "child", "action": "killed", "source": enforcement.children_source}
        details, audit = details | _call(denial.call), f"pid={denial.process.pid}"
    else:
        details = _by_landlock(denial, enforcement.rules)
        audit = f"domain={denial.record.fields.get('domain')}"
    explanation = RULES[str(details["rule"])]
    event: Event = dict.fromkeys(FIELDS) | {
        "version": EVENT_VERSION,
        "time": denial.record.stamp.milliseconds // 1000,
        "pid": denial.process.pid,
        "program": program.path,
        "object": denial.process.executable,
        "arguments": [],
        "access": [],
        "reason": explanation.reason,
        "next": explanation.next_step,
        **details,
    }
    return completed(event, as_line(event)) | {"audit": audit}
