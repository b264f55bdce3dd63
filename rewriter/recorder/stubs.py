"""Defines the inputs and outputs of a stub writer, for any architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from policygen.policy.protection import Use
from rewriter.format import MemoryOp

_WORD = 8


@dataclass
class Slots:
    """A table of addresses in a library, which the runtime relocates once that is loaded.

    A library lies too far from its stubs for relative addressing.
    """

    start: int
    addresses: dict[int, int] = field(default_factory=lambda: {0: 0})  # slot 0 holds the load bias

    def of(self, address: int) -> int:
        """Returns the address of the slot for a library address, and allocates it if needed."""
        return self.start + _WORD * self.addresses.setdefault(address, len(self.addresses))


@dataclass(frozen=True)
class Recorder:
    """The addresses in the runtime that stubs call and pass."""

    op_gates: dict[MemoryOp, int]
    hook: int
    access_for: Callable[[Use, MemoryOp], int]  # gives the address of an `Access` record


class Entrance(NamedTuple):
    """The bytes that replace moved instructions, and lead into their stub."""

    address: int
    code: bytes
    stub: int | None = None  # a jump to it has yet to be written over the start of `code`


class WrittenStubs(NamedTuple):
    code: bytes
    entrances: list[Entrance]
    held_hook: int | None  # its address; only the program's own stubs end with one
