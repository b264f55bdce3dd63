"""Reads the state machines under the meta-policy's `states`."""

from dataclasses import dataclass

from ruamel.yaml.nodes import Node

from policygen.limits import MAX_MACHINES, MAX_MOVES, MAX_STATES
from policygen.metapolicy.document import Document, Line, suggestion
from policygen.metapolicy.entries import (
    CALLS,
    ENTRY_KEYS,
    Targets,
    read_access,
    read_targets,
    target_node,
)
from policygen.metapolicy.patterns import covers
from policygen.syscalls.operations import (
    FILES,
    NO_ACCESS,
    NO_FAMILY,
    SOCKETS,
    Access,
    Family,
    families_of,
    numbers_in,
)
from policygen.syscalls.table import FAMILIES, NUMBERS, with_trait

MACHINE_KEYS = ("name", "start", "moves")
MOVE_KEYS = ("in", *ENTRY_KEYS, "to", "limit")
_ONLY_STATE = "its only state"
_MAX_LIMIT = 2**32 - 1

_FORKS = frozenset((NUMBERS["fork"], NUMBERS["vfork"]))
MOVE_CALLS = {name: frozenset([number]) for name, number in NUMBERS.items()} | FAMILIES
# In `allow`, `open` covers every call on files. In a move it covers only the calls that open one,
# so that each can be paired with a `close`.
MOVE_CALLS |= dict.fromkeys(("open", "openat", "openat2", "creat"), numbers_in(Family.OPEN))
MOVE_CALLS |= dict.fromkeys(("clone", "clone3"), _FORKS | {NUMBERS["clone"]})
MOVE_CALLS |= dict.fromkeys(("fork", "vfork"), _FORKS)
MOVE_CALLS |= {"execve": FAMILIES["exec"], "xattr": numbers_in(Family.XATTR)}


@dataclass(frozen=True)
class Move:
    call: str
    numbers: frozenset[int]
    from_states: tuple[str, ...]  # empty for every state
    to_state: str | None
    limit: int
    written: str
    targets: Targets  # empty for any path or address
    access: Access
    caller: str | None
    line: Line

    @property
    def closes(self) -> bool:
        return self.call == "close"

    @property
    def inspects(self) -> Family:
        """The families whose paths or addresses must be read in order to match this move."""
        return _target_families(self.numbers) if self.targets or self.access else NO_FAMILY


@dataclass(frozen=True)
class Machine:
    name: str
    states: tuple[str, ...]  # The first is the start state.
    moves: tuple[Move, ...]


def _target_families(numbers: frozenset[int]) -> Family:
    """Returns the families whose paths or addresses a move on these calls can name.

    A move on `close` names its file by the path with which the file was opened.
    """
    return families_of(numbers) | (Family.OPEN if NUMBERS["close"] in numbers else NO_FAMILY)


def _numbers(document: Document, node: Node) -> frozenset[int]:
    name = document.word(node)
    if name not in MOVE_CALLS:
        remedy = suggestion(name, MOVE_CALLS, "`asc show` lists a program's calls")
        raise document.error(node, f"`{name}` is no system call and no family of calls", remedy)
    if MOVE_CALLS[name] <= with_trait("final") | with_trait("vdso") - {NUMBERS["getrandom"]}:
        cause = f"this move can never match, since `{name}` doesn't return from the kernel,"
        raise document.error(node, cause, "choose another call")
    return MOVE_CALLS[name]


def _limit(document: Document, node: Node) -> int:
    text = document.text(node)
    if not (text.isascii() and text.isdigit() and len(text) < 11 and 0 < int(text) <= _MAX_LIMIT):
        remedy = "write how often the move may be taken, from 1; `deny` forbids a call altogether"
        raise document.error(node, f"`{text}` is no limit", remedy)
    return int(text)


def _read_move(document: Document, item: Node, warnings: list[str]) -> Move:
    keys = document.mapping(item, MOVE_KEYS)
    call = document.required(item, keys, "call", "open")
    name, numbers = document.word(call), _numbers(document, call)
    families = _target_families(numbers)
    families = FILES if families == Family.OPEN else families
    value = target_node(document, keys, families)
    if (extra := value or keys.get("access")) and not families:
        cause = f"this move can never match, since `{name}` takes no path and no address,"
        raise document.error(extra, cause, "leave that out")
    if name == "close" and (extra := keys.get("limit") or (value and keys.get("caller"))):
        cause = "`close` is never refused, and goes by what was opened"
        raise document.error(extra, cause, "put this on the move that opens")
    if name == "close" and "access" in keys:
        document.required(item, keys, "path", '"/**"')
    if value and families & SOCKETS and name in CALLS:
        numbers = numbers_in(CALLS[name])

    access = read_access(document, keys["access"], families) if "access" in keys else NO_ACCESS
    if families == FILES and access & Access.EXECUTE:
        cause = "this move can never match, since opening executes nothing,"
        raise document.error(keys["access"], cause, "write `call: exec`")

    values = document.one_or_more(value) if value else []
    return Move(
        call=name,
        numbers=numbers,
        from_states=tuple(map(document.word, document.one_or_more(keys["in"])))
        if "in" in keys
        else (),
        to_state=document.word(keys["to"]) if "to" in keys else None,
        limit=_limit(document, keys["limit"]) if "limit" in keys else 0,
        written=", ".join(map(document.text, values)),
        targets=tuple(t for v in values for t in read_targets(document, v, families, warnings)),
        access=access,
        caller=document.text(keys["caller"]).strip() if "caller" in keys else None,
        line=document.line(item),
    )


def _reachable_states(start: str, moves: tuple[Move, ...]) -> tuple[str, ...]:
    states = [start]
    for state in states:
        for move in moves:
            is_possible = not move.from_states or state in move.from_states
            if is_possible and move.to_state and move.to_state not in states:
                states.append(move.to_state)
    return tuple(states)


def _shadows(earlier: Move, later: Move) -> bool:
    """Whether `earlier` matches every call that `later` does, so that `later` is never taken."""

    def is_covered(target: object) -> bool:
        patterns = [wide for wide in earlier.targets if isinstance(wide, str)]
        return target in earlier.targets or (
            isinstance(target, str) and any(covers(wide, target) for wide in patterns)
        )

    return (
        not earlier.limit
        and earlier.numbers >= later.numbers
        and (not earlier.from_states or set(earlier.from_states) >= set(later.from_states or [""]))
        and (not earlier.targets or (bool(later.targets) and all(map(is_covered, later.targets))))
        and earlier.access in (NO_ACCESS, later.access)
        and earlier.caller in (None, later.caller)
    )


def _check_moves(states: tuple[str, ...], moves: tuple[Move, ...]) -> None:
    for index, move in enumerate(moves):
        for state in move.from_states:
            if state not in states:
                remedy = suggestion(state, states, f"add a move with `to: {state}`")
                raise move.line.error(f"the state `{state}` is unreachable", remedy)
        if earlier := next((m for m in moves[:index] if _shadows(m, move)), None):
            raise move.line.error(
                f"this move can never match, since line {earlier.line.number} comes first,",
                "put the narrower move first, or take it out",
            )


def _read_machine(document: Document, item: Node, warnings: list[str]) -> Machine:
    keys = document.mapping(item, MACHINE_KEYS)
    name = document.text(document.required(item, keys, "name", "one-file-at-a-time"))
    listed = document.required(item, keys, "moves", "[{call: fork, limit: 4}]")
    items = document.one_or_more(listed)
    if len(items) > MAX_MOVES:
        raise document.error(listed, f"there are more than {MAX_MOVES} moves", "use fewer")
    moves = tuple(_read_move(document, move, warnings) for move in items)
    start = _ONLY_STATE
    if "start" in keys or any(move.from_states or move.to_state for move in moves):
        start = document.word(document.required(item, keys, "start", "FIRST-STATE"))
    states = _reachable_states(start, moves)
    if len(states) > MAX_STATES:
        raise document.error(item, f"it has more than {MAX_STATES} states", "count with `limit`")
    _check_moves(states, moves)
    return Machine(name, states, moves)


def read_machines(document: Document, node: Node, warnings: list[str]) -> tuple[Machine, ...]:
    machines: list[Machine] = []
    for item in document.sequence(node):
        machine = _read_machine(document, item, warnings)
        if any(other.name == machine.name for other in machines):
            raise document.error(item, f"`{machine.name}` appears twice", "rename or merge them")
        machines.append(machine)
        if len(machines) > MAX_MACHINES:
            raise document.error(item, f"there are more than {MAX_MACHINES} machines", "use fewer")
    return tuple(machines)
