"""Follows each path and address from its system call back to the place that asks for it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from policygen.arch.functions import Function
from policygen.arch.interface import ISA
from policygen.arch.summaries import State, Transfer
from policygen.arch.values import UNKNOWN, Incoming, Pointer, Value, constants, exactly
from policygen.facts.known_libraries import OPEN_FUNCTIONS, PATH_FUNCTIONS, PathFunction
from policygen.program.modules import Module
from policygen.program.reachability import Reachability, Reference
from policygen.syscalls.operations import NO_ACCESS, NO_ARGUMENT, OPERATIONS, Access, Operand, Use
from policygen.syscalls.table import NUMBERS, SYSCALL_SIZE

_STDIO_MODE = re.compile(r"[rwa][bcemtx+0-9]{0,6}(,ccs=.*)?")
_ACCESS = {Use.EXECUTE: Access.EXECUTE, Use.MOVE_FROM: Access.WRITE | Access.SUBTREE}
_ACCESS |= dict.fromkeys((Use.ADDRESS, Use.MESSAGE, Use.MESSAGES), Access.REACH)


@dataclass(frozen=True)
class Point:
    """An instruction that passes a value on: a call, a jump, or the system call itself."""

    module: Module
    start: int  # of its function
    address: int
    returns_to: int | None  # None for a jump, which leaves no trace on the stack

    @property
    def function(self) -> Function:
        function = self.module.facts.function_at(self.start)
        assert function
        return function


@dataclass(frozen=True)
class Trail:
    """What one operand of one system call is at some point, with what decides its meaning."""

    point: Point
    number: int
    value: Value
    access: Access  # none where `flags` decide
    flags: Value = UNKNOWN
    selector: Value = frozenset()  # the call's number, where callers choose it
    callee: str = ""
    fixed: str | None = None  # a constant that libc supplies
    searches: bool = False
    prefix: str = ""

    @property
    def is_passed_on(self) -> bool:
        return bool(self.value) and all(map(_is_followed, self.value))

    @property
    def needed_access(self) -> Access | None:
        if self.access:
            return self.access
        known = constants(self.flags)
        return None if known is None else reduce(or_, map(_access_for, known))


@dataclass
class Knowledge:
    constants: dict[str, Access] = field(default_factory=dict)
    open_access: Access = NO_ACCESS  # for the values that are not constant, if there are any
    is_access_known: bool = True

    def add(self, constant: str | None, access: Access | None) -> None:
        self.is_access_known &= access is not None
        access = Access.READ | Access.WRITE if access is None else access
        if constant is None:
            self.open_access |= access
        elif access and constant:
            self.constants[constant] = self.constants.get(constant, NO_ACCESS) | access


def _is_followed(possibility: object) -> bool:
    return isinstance(possibility, Incoming) and not possibility.steps


def _access_for(flags: int) -> Access:
    mode = flags & os.O_ACCMODE
    writes = mode != os.O_RDONLY or flags & (os.O_CREAT | os.O_TRUNC)
    access = Access(Access.READ * (mode != os.O_WRONLY) | Access.WRITE * bool(writes))
    return NO_ACCESS if flags & os.O_PATH else access


def _string(module: Module, possibility: object) -> str | None:
    """Empty for a null pointer, and None for anything that is not constant."""
    if isinstance(possibility, Pointer) and isinstance(possibility.target, int):
        return module.elf.constant_string(possibility.target)
    if isinstance(possibility, int) and (module.elf.is_fixed or not possibility):
        return module.elf.constant_string(possibility) if possibility else ""
    return None


def _flags_beside(path: Incoming, module: Module, state: State, callee: str) -> Value | None:
    """libc turns a mode such as "r" into flags by steps that no set of values can follow."""
    if path.register not in ISA.c_arguments[:-1]:
        return None
    beside = state.registers[ISA.c_arguments[ISA.c_arguments.index(path.register) + 1]]
    if callee in OPEN_FUNCTIONS:
        return beside
    modes = [_string(module, possibility) or "" for possibility in beside]
    if not all(map(_STDIO_MODE.fullmatch, modes)):
        return None
    return frozenset(
        os.O_RDWR if "+" in mode else os.O_RDONLY if mode[0] == "r" else os.O_WRONLY
        for mode in modes
    )


class Tracker:
    def __init__(self, reach: Reachability) -> None:
        self._reach = reach

    def from_site(self, module: Module, function: Function, site: int, number: int) -> list[Trail]:
        registers = module.summary(function).sites[site].registers
        arguments = [registers[register] for register in ISA.system_call_arguments]
        operation = OPERATIONS[number]

        def trail(operand: Operand) -> Trail:
            opens = operand.use == Use.OPEN and number != NUMBERS["creat"]
            return Trail(
                Point(module, function.start, site - SYSCALL_SIZE, site),
                number,
                arguments[operand.position],
                NO_ACCESS if opens else _ACCESS.get(operand.use, Access.WRITE),
                arguments[operation.flags] if opens and operation.flags != NO_ARGUMENT else UNKNOWN,
                registers[ISA.number_register],
            )

        return [trail(o) for o in operation.operands if o.use != Use.CHANGE_OPEN_FILE]

    def from_path_function(
        self, reference: Reference, name: str, path_function: PathFunction
    ) -> Iterator[Trail]:
        for point, transfer in self.calls(reference):
            value: Value = exactly(0) if path_function.constant else UNKNOWN
            arguments = [transfer.state.registers[register] for register in ISA.c_arguments]
            if path_function.argument is not None:
                value = arguments[path_function.argument]
            number, access = NUMBERS[path_function.call], path_function.access
            yield Trail(
                point,
                number,
                value,
                access,
                UNKNOWN if path_function.flags is None else arguments[path_function.flags],
                callee=name,
                fixed=path_function.constant,
                searches=path_function.searches,
                prefix=path_function.prefix,
            )

    def calls(self, reference: Reference) -> Iterator[tuple[Point, Transfer]]:
        module, function = reference[:2]
        for transfer in self._reach.transfers(reference):
            after = module.text.next_address(transfer.address)
            point = Point(module, function.start, transfer.address, after)
            yield (point if transfer.is_call else replace(point, returns_to=None)), transfer

    def takes_pointer(self, reference: Reference) -> bool:
        return not reference.is_call and self._reach.may_escape(reference)

    def entries(self, trail: Trail) -> set[int]:
        return {p.entry for p in trail.value if isinstance(p, Incoming) and not p.steps}

    def is_pointed_to(self, module: Module, entry: int) -> bool:
        references = self._reach.references.get((module, entry), ())
        return (module, entry) in self._reach.exposed or any(map(self.takes_pointer, references))

    def upward(self, trail: Trail) -> Iterator[tuple[Trail, Transfer]]:
        """The same operand at each call of the trail's function."""
        module = trail.point.module
        for entry in sorted(self.entries(trail)):
            for reference in self._reach.references.get((module, entry), ()):
                callee = _callee_name(reference, module, entry)
                if callee in PATH_FUNCTIONS and reference.module is not module:
                    continue
                for point, transfer in self.calls(reference):
                    if outer := _substitute(trail, entry, point, transfer, callee):
                        yield outer, transfer

    def note_own(self, trail: Trail, knowledge: Knowledge) -> None:
        """What the trail's own function contributes."""
        for possibility in trail.value:
            if _is_followed(possibility):
                continue
            text = trail.fixed or _string(trail.point.module, possibility)
            if text and trail.prefix:
                text = trail.prefix + text.lstrip("/")
            # A socket's address is no string, unless it is absent.
            is_unknown = (trail.access == Access.REACH and possibility != 0) or (
                trail.searches and "/" not in (text or "")
            )
            # Dots alone say nothing of which folder is meant.
            is_unknown |= bool(text and text[0] == "." and not text.strip("./"))
            knowledge.add(None if is_unknown else text, trail.needed_access)

    def note_all(self, first: Trail, knowledge: Knowledge) -> None:
        """What the trail's function and all of its callers contribute."""
        pending, seen = [first], {first}
        while pending:
            self.note_own(trail := pending.pop(), knowledge)
            if any(self.is_pointed_to(trail.point.module, e) for e in self.entries(trail)):
                knowledge.add(None, trail.needed_access)
            fresh = {outer for outer, _ in self.upward(trail)} - seen
            pending += fresh
            seen |= fresh


def _callee_name(reference: Reference, module: Module, entry: int) -> str:
    target = reference.target
    return (
        target.partition("@")[0] if isinstance(target, str) else module.facts.names.get(entry, "")
    )


def _substitute(
    trail: Trail, entry: int, point: Point, transfer: Transfer, callee: str
) -> Trail | None:
    """None if this caller asks for some other system call."""

    def passed(value: Value) -> Value:
        incoming = {p for p in value if isinstance(p, Incoming)}
        given = (transfer.passes(p) for p in incoming if p.entry == entry)
        return (value - incoming).union(*given)

    selector = passed(trail.selector)
    if (numbers := constants(selector)) and trail.number not in {n & 0xFFFFFFFF for n in numbers}:
        return None
    paths = [p for p in trail.value if isinstance(p, Incoming) and not p.steps]
    flags = passed(trail.flags)
    is_settled = len(flags) == 1 and None not in flags
    if not trail.access and not is_settled and len(paths) == 1:
        flags = _flags_beside(paths[0], point.module, transfer.state, callee) or flags
    value = passed(frozenset(paths))
    return replace(trail, point=point, value=value, flags=flags, selector=selector, callee=callee)
