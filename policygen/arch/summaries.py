"""A function's summary: the values that it passes on, in terms of those that it receives."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from policygen.arch.functions import Function
from policygen.arch.unwinding import Frame
from policygen.arch.values import UNKNOWN, Incoming, StackAddress, Value, apply_steps
from policygen.elf.dynamic import Target


class State(Protocol):
    """The registers and the stack just before one instruction."""

    registers: list[Value]  # by the instruction set's own numbers

    @property
    def has_frame(self) -> bool:
        """Whether the stack pointer may differ from what it was at the function's entry."""

    def slot(self, address: StackAddress) -> tuple[int, Value]:
        """Returns the size and the contents of what was last stored there."""

    def argument_slot(self, wanted: Incoming, is_call: bool) -> StackAddress | None:
        """Returns where the target of a call or a jump from here finds a stack argument."""

    def frame(self, function: Function, return_address: int) -> Frame | None:
        """Returns how to unwind from a call that is made in this state, if that is known."""


class ArgumentJump(Protocol):
    """A jump whose destination depends only on one of its function's arguments."""

    def destination(self, argument: int) -> int | None:
        """Returns where the jump goes for this value, or None if that is unknown."""


@dataclass(frozen=True)
class Transfer:
    """A call, or a jump out of a function, with the state just before it."""

    address: int
    target: Target
    is_call: bool
    state: State
    # The stack slots that have been stored since the last call or branch.
    fresh: frozenset[StackAddress] = frozenset()

    def passes(self, wanted: Incoming) -> Value:
        """Returns the value that the target receives as the argument `wanted`."""
        if wanted.register is not None:
            return apply_steps(wanted.steps, self.state.registers[wanted.register])
        if not (address := self.state.argument_slot(wanted, self.is_call)):
            return UNKNOWN
        size, value = self.state.slot(address)
        size_read = wanted.steps[0].size if wanted.steps else 8
        return apply_steps(wanted.steps, value if size_read <= size <= 8 else UNKNOWN)

    def sets(self, wanted: Incoming) -> bool:
        """Whether `passes` is right even about an argument that the caller has left out.

        A register always is, but an earlier callee may have changed a word of the stack.
        """
        return (
            wanted.register is not None
            or self.state.argument_slot(wanted, self.is_call) in self.fresh
        )

    @property
    def keeps_frame(self) -> bool:
        """Whether this is a jump to code that shares the frame, such as a cold part."""
        return not self.is_call and self.state.has_frame


@dataclass(frozen=True)
class Branching:
    """A function's control flow graph, with the jumps that its arguments decide."""

    starts: frozenset[int]
    successors: dict[int, list[int]]
    effects: frozenset[int]  # the instructions that call, jump out, or make a system call
    jumps: Mapping[Incoming, Mapping[int, ArgumentJump]]  # by argument, and then by jump

    def unreached(self, argument: Incoming, values: Iterable[int]) -> frozenset[int]:
        """Returns the effects that can't happen while the argument has one of these values."""
        jumps = self.jumps[argument]
        outcomes = {
            tuple(decision.destination(value) for decision in jumps.values()) for value in values
        }
        walks = (self._walk(dict(zip(jumps, outcome, strict=True))) for outcome in outcomes)
        return self.effects.difference(*walks)

    def _walk(self, decided: dict[int, int | None]) -> Iterator[int]:
        """Yields the instructions that may take effect when the jumps go as in `decided`."""
        pending, seen = list(self.starts), set(self.starts)
        for address in pending:
            successors, destination = self.successors[address], decided.get(address)
            if destination is not None:
                successors = [destination] if destination in self.successors else []
            # A jump that is decided, and stays in the function, has no effect of its own.
            if destination is None or not successors:
                yield address
            pending += (successor for successor in successors if successor not in seen)
            seen.update(successors)


@dataclass(frozen=True)
class Summary:
    """The result of the data flow analysis of one function. The cache keeps it."""

    sites: Mapping[int, State] = field(default_factory=dict)  # by the address after the instruction
    transfers: dict[Target, list[Transfer]] = field(default_factory=dict)
    computed_calls: Mapping[int, State] = field(default_factory=dict)
    # The pointers that the function takes, and uses for nothing but its `transfers`.
    only_called: frozenset[Target] = frozenset()
    branching: Branching | None = None
