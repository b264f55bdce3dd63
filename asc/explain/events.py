"""Formats log events: as one line for `asc log` or the journal, and in full for `asc why`."""

import json
import re
import shlex
from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from asc.explain import audit_events
from asc.explain.service_events import hardened_file, next_step, service_of
from asc.store.log import Event, is_unconfirmed
from asc.store.programs import read_hardened
from policygen.errors import AscError
from policygen.metapolicy.libraries import is_symbol
from policygen.policy import Grant, Policy, Role
from policygen.policy.rules import RuleNote
from policygen.policy.summary import describe_rule
from policygen.syscalls.table import SYSCALL_SIZE, name_of

_LOAD_RULES = ("load", "changed", "lookup")


def when(event: Event) -> str:
    return datetime.fromtimestamp(event["time"]).strftime("%Y-%m-%d %H:%M:%S")


def where(event: Event) -> str:
    return (
        f"{event['object']}+{event['site']}" if event["object"] else f"{event['site']}, in no file"
    )


def what(event: Event) -> str:
    """Returns the path or address that a deep rule refused, or the corrupted variable, or ""."""
    access = [str(word) for word in event["access"] if word != "reach"]
    return (event["target"] or event["variable"] or "") + (
        f" ({', '.join(access)})" if access else ""
    )


_OUTCOMES = {
    "killed": "the call never ran, and the process was killed",
    "errno": "the call never ran, and failed with EACCES",
    "audited": "audit mode let the call run",
    "numbers-only": (
        "the program started; its code may make the policy's calls from any site, and other calls "
        "fail with ENOSYS and are not logged"
    ),
}


def _outcome(event: Event) -> str:
    if event["audit"] and event["action"] == "errno":
        return "Landlock made the call fail"
    if event["rule"] == "signal" and event["action"] == "errno":
        return "the signal was not sent, and the call failed with EPERM"
    if event["finding"] and event["action"] == "killed":
        aftermath = event["aftermath"] or "there was nothing to undo"
        return f"the process was killed before any later output; {aftermath}"
    return _OUTCOMES.get(str(event["action"]), str(event["action"]))


def _grants_at_site(policy: Policy, event: Event) -> Iterator[Grant]:
    object_path = Path(str(event["object"]))
    for item in policy.objects:
        path = Path(str(event["program"])) if item.role == Role.PROGRAM else item.path
        if path.resolve() == object_path.resolve():
            yield from (g for g in item.grants if hex(g.site - SYSCALL_SIZE) == event["site"])


def _describe_grant(grant: Grant) -> str:
    name = "any call" if grant.number is None else name_of(grant.number)
    limits = [
        f"argument {c.argument} = {' or '.join(map(hex, c.values))}" for c in grant.constraints
    ]
    return name + (f" with {', '.join(limits)}" if limits else "")


def _nearest_rule(policy: Policy, event: Event) -> Iterator[str]:
    """Finds the `allow` entry whose prefix best matches the target, as the likely intended one."""

    def similarity(note: RuleNote) -> tuple[int, bool, bool]:
        names = (re.split("[/.:]", t) for t in (note.target.rpartition(" -> ")[2], event["target"]))
        shared = list(takewhile(lambda pair: pair[0] == pair[1], zip(*names, strict=False)))
        is_alike = any(str(word) in note.access for word in event["access"])
        return sum(bool(name) for name, _ in shared), is_alike, "*" in note.target

    entries = [note for note in policy.rules.notes if note.kind == "allow"]
    if entries and similarity(nearest := max(entries, key=similarity))[0]:
        yield f"nearest:   {nearest.source}: {describe_rule(nearest)}"


def _from_details(event: Event) -> Iterator[str]:
    details = {
        "target": event["target"] and what(event),
        "caller": event["caller"] and f"the call that returns to {event['caller']}",
        "state": event["state"],
        "landlock" if event["audit"] else "finding": event["finding"],
        "denied by": event["source"],
        "variable": event["variable"],
        "stored": event["stored"],
        "loaded": event["loaded"] and f"{event['loaded']}, at {event['load']}",
    }
    yield from (f"{label + ':':10} {value}" for label, value in details.items() if value)


def _from_policy(event: Event) -> Iterator[str]:
    try:
        policy = read_hardened(hardened_file(event)).policy
        grants = list(_grants_at_site(policy, event))
    except (AscError, ValueError):
        return  # The program is gone, so only the event's own fields can be shown.
    if grants and grants[0].function:
        yield f"function:  {grants[0].function}"
    if grants and event["rule"] in ("number", "argument"):
        yield f"site has:  {'; '.join(map(_describe_grant, grants))}"
    if event["rule"] == "deny" and event["number"] in policy.denied:
        yield f"denied by: {policy.denied[event['number']]}"
    if event["rule"] in ("path", "address") and event["target"]:
        yield from _nearest_rule(policy, event)
    if name := policy.rules.caller_names.get(str(event["caller"])):
        yield f"asked by:  {name}"


def _remedy_for_load(event: Event) -> str:
    """Returns the command that allows what was refused, if the event names that well enough."""
    rule, target = event["rule"], event["target"] or ""
    if rule == "load" and target.endswith(" (deleted)"):
        return "it has no file to seal, so install the program with `libraries: any`"
    if rule == "lookup" and is_symbol(target):
        option = "--symbol"
    elif rule == "load" and target.startswith("/"):
        option = "--library"
    else:
        return str(event["next"])
    command = shlex.join(("asc", "seal", option, target, str(event["program"])))
    return f"if it should use this, run `{command}` as the store's owner, and restart it"


def _next_step(event: Event) -> str:
    if is_unconfirmed(event):
        return "allow nothing for this event alone, since any process of that user could send it"
    if service := service_of(event):
        return next_step(service, event)
    if any(audit_events.entries_to_allow(event)):
        return "to allow it, add that entry under `allow`, and install again"
    return _remedy_for_load(event) if event["rule"] in _LOAD_RULES else str(event["next"])


def _from_collector(event: Event) -> Iterator[str]:
    if event["unit"] or is_unconfirmed(event):
        yield f"unit:      {event['unit'] or 'none that could be confirmed'}"
    if event["user"] is not None:
        yield f"user:      {event['user']}"
    if how_often := _how_often(event):
        yield f"count:     {how_often}"


def _load_lines(event: Event) -> Iterator[str]:
    """Explains a failed load or lookup, which has no system call and no site."""
    yield f"{'symbol:' if event['rule'] == 'lookup' else 'library:':10} {event['target']}"
    yield f"rule:      {event['rule']}: {event['reason']}"
    if event["finding"]:
        yield f"cause:     {event['finding']}"
    outcomes = {
        "errno": f"{event['call']} failed, and the program went on",
        "killed": "a constructor had asked for it, so the program did not start",
        "audited": f"audit mode let {event['call']} go ahead",
    }
    yield f"outcome:   {outcomes.get(str(event['action']), event['action'])}"
    yield f"next step: {_next_step(event)}"


def explanation(event: Event) -> list[str]:
    heading = [
        f"event:     {event['id']}, {when(event)}",
        f"program:   {event['program']}, pid {event['pid']}",
        *_from_collector(event),
    ]
    if event["rule"] in _LOAD_RULES:
        return [*heading, *_load_lines(event)]
    return [
        *heading,
        f"call:      {event['call']}({', '.join(map(str, event['arguments']))})",
        *(audit_events.lines(event) if event["audit"] else [f"site:      {where(event)}"]),
        f"rule:      {event['rule']}: {event['reason']}",
        *_from_details(event),
        *_from_policy(event),
        *(f"allow by:  {entry}" for entry in audit_events.entries_to_allow(event)),
        f"outcome:   {_outcome(event)}",
        f"next step: {_next_step(event)}",
    ]


def log_line(event: Event) -> str:
    call = f"{event['call']} {what(event)}".rstrip()
    has_site = not (event["rule"] in _LOAD_RULES or event["audit"])
    place = f" at {where(event)}" if has_site else audit_events.in_child(event)
    origin = "unconfirmed" if is_unconfirmed(event) else event["unit"] or "kernel"
    sender = f"{origin} ({event['user']})  " if event["user"] else ""
    line = (
        f"{event['id']}  {when(event)}  {sender}{event['program']}[{event['pid']}]  "
        f"{call}{place}: {event['rule']}, {event['action']}"
    )
    return "; ".join(filter(None, (line, _how_often(event))))


def _how_often(event: Event) -> str:
    """Says how many refusals an entry of the journal stands for, unless that is just its own."""
    if event["sampled"]:
        return f"one of {event['count']:,} refusals that were over the limit, and only counted"
    return f"repeated {event['count']:,} times" if event["count"] > 1 else ""


_BRIEF_OUTCOMES = {
    "killed": "killed",
    "errno": "the call failed",
    "audited": "audit mode let it run",
}


def journal_line(event: Event) -> str:
    """Returns the message that `journalctl` shows. It quotes what an attacker may have chosen."""
    process = (
        f"{event['program']}[{event['pid']}]{audit_events.in_child(event)}, user {event['user']}"
    )
    if event["action"] == "numbers-only":
        text = (
            f"started {process}, with a numbers-only policy: {event['reason']}: {event['object']}"
        )
    else:
        access = [word for word in event["access"] if word != "reach"]
        target = event["target"] and json.dumps(event["target"][:600], ensure_ascii=False)
        arguments = ", ".join([target, *access] if target else event["arguments"])
        reasons = filter(None, (event["reason"], event["variable"], event["finding"]))
        source = f", by {event['source']}" if event["source"] else ""
        text = (
            f"denied {event['call']}({arguments}) in {process}: {': '.join(reasons)}{source} "
            f"({_BRIEF_OUTCOMES[event['action']]})"
        )
    return "; ".join(filter(None, (text, _how_often(event), "run `asc why` for the next step")))
