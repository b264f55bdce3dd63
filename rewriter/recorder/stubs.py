"""What goes into a file's stubs and what comes out of them, on any architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from policygen.policy.protection import Use
from rewriter.format import MemoryOp

_WORD = 8


@dataclass
class Slots:
    """A library is too far from its stubs, so they find its addresses here, once it is loaded."""

    start: int
    addresses: dict[int, int] = field(default_factory=lambda: {0: 0})  # the first is its bias

    def of(self, address: int) -> int:
        return self.start + _WORD * self.addresses.setdefault(address, len(self.addresses))


@dataclass(frozen=True)
class Recorder:
    """The addresses in the runtime that stubs call and pass."""

    op_gates: dict[MemoryOp, int]
    hook: int
    access_for: Callable[[Use, MemoryOp], int]  # the address of its record


class Entrance(NamedTuple):
    """The bytes that take the place of moved instructions."""

    address: int
    code: bytes
    stub: int | None = None  # a jump to it has yet to be written over the start of `code`


class WrittenStubs(NamedTuple):
    code: bytes
    entrances: list[Entrance]
    held_hook: int | None  # its address; only the program's own stubs end with one
