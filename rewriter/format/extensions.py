"""The records that lie among the table's strings, where an older verifier ignores them."""

from ctypes import c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from rewriter.format.constants import DIGEST_SIZE, MAX_DISPLACED
from rewriter.format.record import Record


class Footprint(Record):
    """The pages that an object takes. Its `Detour` records follow it.

    It lies among the strings, at a multiple of eight, so that an older verifier ignores it.
    """

    _fields_ = (
        ("address", c_uint64),  # of its first page, before relocation
        ("size", c_uint64),  # up to the end of its last page
        ("detour_count", c_uint32),
        ("reserved", c_uint32),
    )


class DetourKind(IntEnum):
    AT_SITE = 0  # the moved instructions end where the site's own instruction begins
    AT_LOADER_SITE = 1  # the same, for the mmap with which the loader maps libraries
    # The one moved instruction calls or jumps to libc's routine for cancellable calls, with a
    # 32-bit distance. That routine holds the site, and must stay in place.
    AT_CALLER = 2


class Detour(Record):
    """Instructions that the runtime moves to a stub, so that it sees a site's calls first."""

    _fields_ = (("address", c_uint64), ("site", c_uint64), ("size", c_uint32), ("kind", c_uint32))


class LoadChecks(Record):
    """Its `Entry`, `VariableSpan` and `UncoveredFunction` records follow it.

    Then come two sorted lists of 32-bit words, with the CRC-32 of each uncovered export's name, and
    with the first word of each charset converter's digest. The functions' names come last.
    """

    _fields_ = (
        ("entry_count", c_uint32),
        ("uncovered_count", c_uint32),
        ("converter_count", c_uint32),
        ("span_count", c_uint32),
        ("function_count", c_uint32),
        ("reserved", c_uint32),
    )


class EntryKind(IntEnum):
    """The function whose first instructions an `Entry` moves."""

    MAP = 0  # the mmap with which the loader maps libraries
    LOOKUP = 1  # dlsym or dlvsym


class Entry(Record):
    """A function's first instructions, which the runtime moves so that it sees each call."""

    _fields_ = (
        ("address", c_uint64),
        ("object", c_uint32),
        ("kind", c_uint16),
        ("size", c_uint16),
        ("code", c_uint8 * MAX_DISPLACED),
    )


class VariableSpan(Record):
    """A part of a library's variables, where a constructor may keep what dlsym has returned."""

    _fields_ = (
        ("address", c_uint64),
        ("size", c_uint64),
        ("object", c_uint32),
        ("reserved", c_uint32),
    )


class UncoveredFunction(Record):
    """Sorted by object and address. `name` counts from the first function's name."""

    _fields_ = (("address", c_uint64), ("object", c_uint32), ("name", c_uint32))


class Service(Record):
    """Says where a service copy belongs. It lies at a multiple of eight, and a zero follows it."""

    _fields_ = (
        ("root", c_uint32),  # a string: the deployment's root
        ("program", c_uint32),  # a string: the packaged file's path
        ("rules", c_uint8 * DIGEST_SIZE),  # a hash of the root, the meta-policy and the mode
    )


class Children(Record):
    """The bound of `children`. Its `ChildCall` records follow it, sorted by number."""

    _fields_ = (
        ("call_count", c_uint32),
        ("is_open", c_uint32),  # a call that matches no record is allowed
        ("kill_action", c_uint32),  # the filter's answer to a violation
        ("names", c_uint32),  # a list: the files that may be executed, unless a rule decides that
        ("source", c_uint32),  # a string: a file and line
        ("reserved", c_uint32),
    )


class ChildCall(Record):
    """One case of the bound. The first that matches a descendant's call decides."""

    _fields_ = (
        ("number", c_uint32),
        ("argument", c_uint32),  # its low word must be `value`, unless this is NO_ARGUMENT
        ("value", c_uint32),
        ("error", c_uint32),  # the call fails with this errno, or is allowed if it is zero
    )
