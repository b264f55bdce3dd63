"""Describes the reduced copy of a function, which is all that the decompiler gets to see.

To write readable C, the decompiler assumes much that is only usually true: that a callee can't
reach below the address it was given, that no other thread writes a variable, that a function has
one entry, and that its guess at a prototype is right. So it gets code in which none of that arises.

The copy has the same arithmetic on registers, and branches that may go either way. It has a load
wherever a value comes from anywhere else, and a store wherever asc wants to know a value. Each load
and store is identified by its offset in the copy.
"""

from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Argument:
    """What a register holds at the function's start."""

    register: int


@dataclass(frozen=True, slots=True)
class Address:
    """An address in a position-independent file, whose numeric value is unknown."""

    offset: int


@dataclass(frozen=True, slots=True)
class Contents:
    """The `size` bytes that a load reads from memory, extended to `width` bytes."""

    pointer: int  # the offset of the store that reveals the load's address
    size: int
    width: int
    signed: bool


@dataclass(frozen=True, slots=True)
class Result:
    """The result of a direct call or a tail call."""

    instruction: int
    callee: int


Source: TypeAlias = Argument | Address | Contents | Result


@dataclass
class Reduced:
    """A reduced copy's code, and the meaning of its loads and stores."""

    code: bytearray = field(default_factory=bytearray)
    sources: dict[int, Source] = field(default_factory=dict)  # by offset; other loads are unknown
    # For an original instruction's address and a register, this gives the store that reveals the
    # register's value before that instruction.
    probes: dict[int, dict[int, int]] = field(default_factory=dict)
    results: list[int] = field(default_factory=list)  # the stores of its return values
    ends: set[int] = field(default_factory=set)  # the offsets of its `ret` instructions
