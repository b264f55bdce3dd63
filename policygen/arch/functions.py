"""A file's functions and system call sites, in terms that hold for any instruction set."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from policygen.elf.dynamic import Target
from policygen.syscalls.table import SYSCALL_SIZE


@dataclass(frozen=True, slots=True)
class Site:
    address: int  # after the instruction, as the kernel reports it
    numbers: tuple[int, ...] | None  # None if they depend on the callers, or on data
    repeats_setid: bool = False  # libc's way to apply a set*id call to every thread

    @property
    def instruction(self) -> int:
        return self.address - SYSCALL_SIZE


@dataclass(slots=True)
class Function:
    """A stretch of code that is reachable as a whole or not at all."""

    start: int
    end: int
    # Its bounds come from unwind data or a symbol, so all that is between them is meant as code.
    has_known_bounds: bool = False
    exception_table: int = 0
    entries: set[int] = field(default_factory=set)  # where other code may enter it
    labels: dict[int, set[int]] = field(default_factory=dict)  # switch table -> its targets
    has_outside_targets: bool = (
        False  # some labels or landing pads lie elsewhere, as in a cold part
    )
    calls: set[Target] = field(default_factory=set)  # and jumps out of it
    takes: set[Target] = field(default_factory=set)  # code and data objects that it names
    markers: tuple[str, ...] = ()  # the landmarks among the strings that it refers to
    sites: tuple[Site, ...] = ()
    has_legacy_call: bool = False

    def __contains__(self, address: int) -> bool:
        return self.start <= address < self.end


@dataclass(slots=True)
class DataObject(Function):
    """It has no code, and takes all that it points to."""


@dataclass(frozen=True)
class GoFacts:
    code: range  # follows Go's calling convention; empty in other programs
    argument_sizes: dict[int, int] = field(default_factory=dict)  # on the caller's stack
    constants: dict[int, int] = field(default_factory=dict)  # variables that never change
    repeaters: set[int] = field(default_factory=set)  # only repeat system calls that others make


@dataclass(frozen=True)
class CodeMap:
    """Where a file's functions lie, and all that may lead to them."""

    exports: dict[str, dict[str, int]]  # name -> version, or "" -> address
    slots: dict[int, Target]
    functions: list[Function]  # sorted and disjoint
    data_objects: dict[int, DataObject]  # by each address under which they are taken or exported
    roots: set[Target]  # called by the loader, or pointed to by data outside those objects
    no_return: set[int]
    go: GoFacts

    @cached_property
    def _starts(self) -> list[int]:
        return [function.start for function in self.functions]

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._starts, address) - 1
        return self.functions[index] if index >= 0 and address < self.functions[index].end else None

    def own_addresses(self, target: Target) -> Iterable[int]:
        """Returns the addresses in this file that `target` may stand for."""
        if isinstance(target, int):
            return (target,)
        return self.exports.get(target.partition("@")[0], {}).values()


@dataclass(slots=True)
class References:
    """All that some instructions refer to."""

    calls: set[int] = field(default_factory=set)
    jumps: set[int] = field(default_factory=set)
    calls_through: set[int] = field(default_factory=set)  # addresses that hold the target
    jumps_through: set[int] = field(default_factory=set)
    pointers: set[int] = field(default_factory=set)  # addresses computed as values
    accesses: set[int] = field(default_factory=set)  # addresses read or written
    vector_loads: set[int] = field(default_factory=set)  # those of the accesses
    returns: bool = False
    computed_jump: bool = False
    computed_call: bool = False
    system_call: bool = False
    legacy_call: bool = False  # a system call of the 32-bit ABI, such as int 0x80
    invalid: bool = False


@dataclass(slots=True)
class Sweep:
    """What a linear decoding of one function shows. Data among the code can mislead it."""

    function: Function
    references: References
    is_empty: bool = False  # it holds nothing but padding
    final_call: int | None = None  # the address of its last instruction, if that is a call
    falls_through: bool = False  # its last instruction is no call, and goes on past its end


class Branch(NamedTuple):
    """A call, a system call, or a jump that may leave its function."""

    address: int
    next_address: int
    is_call: bool  # control comes back to `next_address`
    is_indirect: bool
