"""What is true of one ELF file, whichever program loads it. This is what the cache holds."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias

from policygen.syscalls.table import SYSCALL_SIZE

# An address in the same file, or "name@version" for the loader to bind.
Target: TypeAlias = int | str


class Need(NamedTuple):
    name: str
    is_filtee: bool = False  # its symbols take the place of those of the file that needs it
    is_optional: bool = False


@dataclass(frozen=True)
class Dependencies:
    needs: tuple[Need, ...]
    auditors: tuple[str, ...]
    soname: str
    rpath: str
    runpath: str | None
    skips_default_folders: bool
    marked_as_program: bool
    relocates_code: bool


@dataclass(frozen=True)
class ExportTraits:
    """What the loader weighs, besides an export's name and version."""

    hidden: frozenset[tuple[str, str]]  # names and versions that are not the default
    oldest_version: str
    unique: frozenset[str]  # STB_GNU_UNIQUE: the whole process uses one definition
    # The imports whose PLT entry serves as their address in every library, with their versions.
    canonical: dict[str, str]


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
    described: bool = False
    exception_table: int = 0
    entries: set[int] = field(default_factory=set)  # where other code may enter it
    labels: dict[int, set[int]] = field(default_factory=dict)  # switch table -> its targets
    jumps_far: bool = False  # some labels or landing pads lie elsewhere, as in a cold part
    calls: set[Target] = field(default_factory=set)  # and jumps out of it
    takes: set[Target] = field(default_factory=set)  # code and data objects that it names
    mentions: tuple[str, ...] = ()  # the landmarks among the strings that it refers to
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
class Facts:
    digest: bytes
    dependencies: Dependencies
    exports: dict[str, dict[str, int]]  # name -> version, or "" -> address
    export_traits: ExportTraits
    names: dict[int, str]
    slots: dict[int, Target]
    functions: list[Function]  # sorted and disjoint
    data_objects: dict[int, DataObject]  # by each address under which they are taken or exported
    roots: set[Target]  # called by the loader, or pointed to by data outside those objects
    copies: tuple[str, ...]
    no_return: set[int]
    go: GoFacts
    # From Ghidra, by the address of a system call, call or jump and then by register: every
    # constant that all 64 bits can hold just before that instruction.
    second_opinion: dict[int, dict[int, frozenset[int]]] = field(default_factory=dict)
    # Pickled, by the function's start. An install adds those that it needs.
    summaries: dict[int, bytes] = field(default_factory=dict, compare=False)

    @cached_property
    def _starts(self) -> list[int]:
        return [function.start for function in self.functions]

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._starts, address) - 1
        return self.functions[index] if index >= 0 and address < self.functions[index].end else None
