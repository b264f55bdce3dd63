"""Reads what a program used beyond its rules from the log of a run in audit mode."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from policygen.metapolicy.holes import rule_name
from policygen.metapolicy.libraries import is_symbol
from policygen.syscalls.operations import NO_ACCESS, NO_ARGUMENT, OPERATIONS, Access, Family
from policygen.syscalls.table import NUMBERS

_PRIVATE_FILE, _PRIVATE_DIRECTORY = 0o600, 0o700
_CREATORS = Family.OPEN | Family.MKDIR | Family.MKNOD | Family.LINK | Family.BIND
_LIKE_MKSTEMP = os.O_RDWR | os.O_CREAT | os.O_EXCL
# Code that was not analysed breaks these rules, until its library or its symbol is listed.
_CODE_RULES = ("site", "number", "argument", "library")


@dataclass(frozen=True, order=True)
class Scope:
    """What entries have in common when they differ only in their target and access."""

    call: str
    families: Family
    caller: str  # empty for the whole program


@dataclass(frozen=True)
class Observation:
    scope: Scope
    target: str
    access: Access
    pattern: str = ""  # This is set if no narrower pattern than this one would work.


@dataclass
class Run:
    """What one audited run of a program did."""

    observations: set[Observation] = field(default_factory=set)
    pids: set[int] = field(default_factory=set)
    ids: range = range(0)  # the ids of all processes and threads that began during the run
    created: set[str] = field(default_factory=set)
    made_privately: set[str] = field(default_factory=set)  # paths made as mkstemp and mkdtemp do
    sent_to: set[str] = field(default_factory=set)  # the addresses of single datagrams
    other_refusals: set[str] = field(default_factory=set)  # refusals that no entry can allow
    libraries: set[str] = field(default_factory=set)  # loaded, although they were not analysed
    symbols: set[str] = field(default_factory=set)  # looked up, although they are not covered
    executed: set[str] = field(default_factory=set)  # the files that `children` would have to list

    def leave_execs_to_children(self) -> None:
        """Drops the execs that need no entry beside `children`, since they name no caller."""
        self.observations = {
            seen
            for seen in self.observations
            if seen.scope.caller or seen.scope.families != Family.EXEC
        }


def _creates(number: int, arguments: list[int]) -> bool:
    operation = OPERATIONS[number]
    if operation.family == Family.OPEN and operation.flags != NO_ARGUMENT:
        return bool(arguments[operation.flags] & os.O_CREAT)
    return bool(operation.family & _CREATORS)


def _is_made_privately(number: int, arguments: list[int], target: str) -> bool:
    operation = OPERATIONS[number]
    if operation.family == Family.MKDIR:
        return arguments[-1] & 0o777 == _PRIVATE_DIRECTORY and not os.path.lexists(target)
    if operation.family != Family.OPEN or operation.flags == NO_ARGUMENT:
        return False
    flags, mode = arguments[operation.flags :]
    return flags & _LIKE_MKSTEMP == _LIKE_MKSTEMP and mode & 0o777 == _PRIVATE_FILE


def _is_path(target: object) -> bool:
    return isinstance(target, str) and target.startswith("/") and "\0" not in target


def _note_load(run: Run, rule: str, target: object) -> None:
    if not isinstance(target, str) or "\0" in target:
        return
    if rule == "load":
        run.libraries.add(target)
    elif is_symbol(target):
        run.symbols.add(target)


def read_run(
    events: Iterable[Mapping[str, Any]],
    restricted: Family,
    needs_caller: Family,
    name_caller: Callable[[int], str | None],
) -> Run:
    """Collects a run from its log events. `name_caller` names a return address."""
    run, outside_policy = Run(), set[str]()
    for event in events:
        if event["rule"] in ("load", "lookup"):
            _note_load(run, event["rule"], event["target"])
            continue
        if event["rule"] == "unlisted" and _is_path(event["target"]):
            run.executed.add(event["target"])
            continue
        if event["rule"] not in ("path", "address"):
            refusals = outside_policy if event["rule"] in _CODE_RULES else run.other_refusals
            refusals.add(f"{event['call']}: {event['reason']}")
            continue
        # The program can write to this log too, so a malformed event is skipped.
        try:
            number, target = NUMBERS[event["call"]], event["target"] + ""
            family = OPERATIONS[number].family
            access = Access(sum({Access[word.upper()] for word in event["access"]}) or NO_ACCESS)
            arguments = [int(argument, 16) for argument in event["arguments"]]
            creates = _creates(number, arguments)
            is_private = _is_made_privately(number, arguments, target)
            address = int(event["caller"] or "0", 16) if family & needs_caller else 0
            run.pids.add(int(event["pid"]))
        except (LookupError, TypeError, ValueError, AttributeError):
            continue
        caller = (address and name_caller(address)) or ""
        run.observations.add(
            Observation(Scope(*rule_name(family, restricted), caller), target, access)
        )
        if family == Family.EXEC and _is_path(target):
            run.executed.add(target)
        if creates:
            run.created.add(target)
        if family == Family.CONNECT and event["call"] != "connect":
            run.sent_to.add(target)
        if is_private:
            run.made_privately.add(target)
    if not run.libraries and not run.symbols:
        run.other_refusals |= outside_policy
    return run
