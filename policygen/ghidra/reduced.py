"""The copy of a function that the decompiler gets to see.

To write readable C, the decompiler assumes much that is only usually true: that a callee can't
reach below the address it was given, that no other thread writes a variable, that a function has
one entry, that its guess at a prototype is right. So it gets code in which none of that arises: the
same arithmetic on registers, with branches that may go either way, a load wherever a value comes
from anywhere else, and a store wherever asc wants to know one. Their offsets tell those apart.
"""

from dataclasses import dataclass, field
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Argument:
    """What a register holds at the function's start."""

    register: int


@dataclass(frozen=True, slots=True)
class Address:
    """In a file that may be loaded anywhere, which makes it no number."""

    offset: int


@dataclass(frozen=True, slots=True)
class Contents:
    """Of memory, extended to `width` bytes."""

    pointer: int  # the offset of the store that shows it
    size: int
    width: int
    signed: bool


@dataclass(frozen=True, slots=True)
class Result:
    """Of a direct call or a tail call."""

    instruction: int
    callee: int


Source: TypeAlias = Argument | Address | Contents | Result


@dataclass
class Reduced:
    code: bytearray = field(default_factory=bytearray)
    sources: dict[int, Source] = field(default_factory=dict)  # any other load gives anything
    # An original instruction's address -> register -> the store of its value before that runs.
    probes: dict[int, dict[int, int]] = field(default_factory=dict)
    results: list[int] = field(default_factory=list)  # the stores of all that it returns
    ends: set[int] = field(default_factory=set)
